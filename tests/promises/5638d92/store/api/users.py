def load_user(name):
    return name


def to_cents(total):
    return total
