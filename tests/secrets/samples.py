"""Made-up secrets, assembled at run time so that no scanner finds one in the repository."""

import random
import string

BASE62 = string.ascii_letters + string.digits


def noise(length: int, alphabet: str = BASE62) -> str:
    return "".join(random.Random(length).choices(alphabet, k=length))


def armour(word: str, kind: str = "RSA PRIVATE") -> str:
    return f"-----{word} {kind} KEY-----"


HEX = "0123456789abcdef"
GITHUB = "ghp_" + noise(36)
KEY_BODY = f"{noise(64)}\n{noise(63)}/\n{noise(10)}=="
PRIVATE_KEY = f"{armour('BEGIN')}\n{KEY_BODY}\n{armour('END')}"
CARD = " ".join(["4" + "1" * 3, *["1" * 4] * 3])

KEYS = [
    ("aws-key", "AKIA" + noise(16, string.ascii_uppercase + "234567")),
    ("azure-key", "AccountKey=" + noise(86) + "=="),
    ("google-key", "AIza" + noise(35)),
    ("github-token", GITHUB),
    ("github-token", "github_pat_" + noise(22) + "_" + noise(59)),
    ("gitlab-token", "glpat-" + noise(20)),
    (
        "slack-token",
        "xoxb-" + noise(12, string.digits) + "-" + noise(13, string.digits) + "-" + noise(24),
    ),
    (
        "slack-token",
        "https://hooks.slack.com/services/T" + noise(8) + "/B" + noise(9) + "/" + noise(24),
    ),
    ("stripe-key", "sk_live_" + noise(24)),
    ("stripe-key", "rk_live_" + noise(99)),
    ("stripe-key", "sk_test_" + noise(24)),
    ("stripe-key", "whsec_" + noise(32)),
    ("openai-key", "sk-" + noise(48)),
    ("openai-key", "sk-proj-" + noise(40) + "_-" + noise(60)),
    ("anthropic-key", "sk-ant-api03-" + noise(50) + "-" + noise(42) + "AA"),
    ("sendgrid-key", "SG." + noise(22) + "." + noise(43)),
    ("twilio-key", "SK" + noise(32, HEX)),
    ("npm-token", "npm_" + noise(36)),
    ("jwt", "eyJ" + noise(33) + ".eyJ" + noise(70) + "." + noise(20) + "-_" + noise(21)),
    ("private-key", PRIVATE_KEY),
    ("high-entropy", noise(44)),
]

# The type, a text with a gap, and the value that fills it.
IN_CONTEXT = [
    ("password", "postgres://app:{}@db.internal:5432/shop", "hunter2"),
    ("password", "redis://:{}@cache:6379/0", "p@ss/w0rd"),
    ("password", "amqp://app:{}@mq, or mail ops@example.com", "swordfish"),
    ("password", "curl -s -u admin:{} localhost", "hunter2"),
    ("password", "password={}", "swordfish"),
    ("password", "Server=db;Password={};Timeout=5", "Tr0ub4dor&3"),
    ("password", "login?password={}&next=home", "hunter2"),
    ("password", "export DB_PASSWORD={} first", "blue_whale"),
    ("password", "PGPASSWORD={} psql", "hunter2"),
    ("password", '{{"dbPassword": "{}"}}', "my dog is rex"),
    ("password", "**Password**: {}", "hunter2"),
    ("password", "  password: {}\n  port: 5432", "swordfish"),
    ("password", "The password is {}.", "swordfish"),
    ("password", "the password is {} on staging", "Summer2026!"),
    ("password", "the password for the staging db is `{}`", "hunter2"),
    ("password", "the admin password is “{}”, sadly", "open sesame"),
    ("password", "I changed the root password to {} today", "hunter2"),
    ("password", "the passphrase is {}", "correct-horse-battery-staple"),
    ("password", "mysql --password {} shop", "hunter2"),
    ("password", "log in as admin with password {} and wait", "hunter2"),
    ("password", "the password is {}", "ständig9Ü"),
    ("bearer-token", "Authorization: Bearer {}", noise(20)),
    ("bearer-token", "-H 'authorization: bearer {}'", noise(40, HEX)),
    ("bearer-token", "Authorization: Basic {}", noise(18) + "=="),
    ("bearer-token", "send Bearer {}", "staging-token-" + "481516"),
    ("secret", "aws_secret_access_key = {}", noise(19) + "/" + noise(20)),
    ("secret", "client_secret: '{}'", noise(16)),
    ("api-key", "X-Api-Key: {}", noise(32, HEX)),
    ("api-key", "the API key is {}.", noise(18)),
    ("token", "?access_token={}&page=2", noise(18)),
    ("card-number", "paid with {}.", CARD),
    ("card-number", "card={}", CARD.replace(" ", "")),
    ("card-number", "{} 12/29", "-".join(["3782", "822463", "10005"])),
    ("ssn", "it is {}.", "-".join(["219", "09", "9999"])),
    ("ssn", "SSN: {}", "219" + "099999"),
    ("phone-number", "call {}, not me", "(415) 555-0132"),
    ("phone-number", "on call: {}", "415-555-0132"),
    ("phone-number", "London is {}.", "+44 20 7946 0958"),
    ("phone-number", "{}", "+1 (415) 555-0132"),
    ("phone-number", "{}", "+14155550132"),
    ("phone-number", "phone: {}", "020 7946 0958"),
]

HARMLESS = [
    "the password is hashed with argon2",
    "Reset password to continue. The password is set to expire.",
    "The password is required. The password is wrong, and the password is case-sensitive.",
    "the password is in Vault; the password is base64-encoded; the password is 12 characters or "
    "more",
    "The password is never logged, and the password for the replica is rotated monthly.",
    "the password is `DB_PASSWORD`, or the password is argon2id",
    "Password: minimum length is enforced. Password reset flow",
    "connect(password=password, token=None, secret=secret, api_key=settings.API_KEY)",
    'password=os.environ["DB_PASSWORD"] password=getpass() password=auth[1] password: SecretStr',
    "password=${DB_PASSWORD} token=$TOKEN secret={{ vault.secret }} api_key=<your key> "
    "password=%PASS%",
    "password=**** password=... API_KEY=your-api-key-here token=${{ secrets.GITHUB_TOKEN }}",
    "postgres://user:${PASSWORD}@host/db postgres://user:password@host "
    "https://registry:4873/@scope/name",
    "ssh://git@example.com:22/repo and http://localhost:8080, or mail ops@example.com",
    "Bearer tokens expire. Use Bearer authentication, as in Authorization: Bearer <token> or "
    "Bearer $TOKEN",
    "max_tokens=4096 token: 15m, the token is short-lived, secret: db-credentials-v2, "
    "PWD=/home/app",
    "next_page_token=" + noise(20),
    "token: 550e8400-e29b-41d4-a716-446655440000",
    f"commit {noise(40, HEX)}, image@sha256:{noise(64, HEX)}",
    f'"integrity": "sha512-{noise(86)}==" and example.com/mod v1.2.3 h1:{noise(43)}=',
    f"https://docs.example.com/document/d/{noise(44)}/edit",
    f"/var/cache/builds/{noise(33)}/out and assets/{noise(34)}.js",
    f"ssh-ed25519 AAAAC3{noise(62)} and pi_{noise(24)}",
    f"{armour('BEGIN', 'PUBLIC')}\n{KEY_BODY}\n{armour('END', 'PUBLIC')}",
    f"Keys open with {armour('BEGIN')} and close with {armour('END')}.",
    "AbstractOAuth2TokenIntrospectionEndpointFilterV2 test_S3Upload_retriesOn503_withJitter_v2",
    "src/main/java/com/Acme/K8sV1Beta2/HttpClientFactory ASIAPACIFICREGIONALSETTINGS",
    "keys start with sk-ant- or ghp_; the task-management-service-deployment uses sk-learn",
    "v10.15.7 on 192.168.100.200:8080 at 2026-03-04 10:15:30.123456+05:30, or 1772619330123, or "
    "20260304101530",
    "sizes 256 512 1024, offset +1234567890, at +37.7749295, ISBN 978-3-16-148410-0",
    "order id 4" + "1" * 15 + ", part 219-09-9999, and 4" + "1" * 14 + "2",
    "00000000-0000-4000-8000-000000000002 and 41111111-1111-1111-1111-111111111111",
]
