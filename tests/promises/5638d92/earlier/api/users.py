def fetch_user(name):
    return name


def round_total(total):
    return total
