"""What each application has stored before Leadkey arrives, which is all that `leadkey import` has to go by."""

import uuid

from application import Application

PEOPLE = ["Ada", "grace", "LinusT", "Κωστας", "margaret", "DennisR"]

# In 2040, so that nothing expires while a test runs.
EXPIRY = 2_208_988_800


def time(n: int, fraction: str = "") -> str:
    return f"2026-03-{n + 1:02}T{n % 24:02}:{n * 7 % 60:02}:{n * 13 % 60:02}{fraction}Z"


def random_id(n: int) -> str:
    """A version 4 UUID that is the same in every run."""
    return str(uuid.UUID(bytes=uuid.uuid5(uuid.NAMESPACE_OID, str(n)).bytes, version=4))


def electrodb(app: Application) -> None:
    for n, name in enumerate(["Engine", "cobol", "Kernel-Tools", "Ιστος", "apollo", "UnixV7", "Notes", "flowMatic"]):
        key = {"owner": PEOPLE[n % 6], "name": name}
        repository = key | {"isPrivate": n % 3 == 0, "stars": n * 11, "settings": {"defaultBranch": "main"}}
        if n % 2:
            repository |= {"description": f"All about {name}", "topics": ["history", f"topic{n}"]}
            repository["settings"] = {"defaultBranch": "trunk", "allowForks": False, "reviewers": PEOPLE[:2]}
        app("create", "repository", repository, now=time(n, f".{n * 125:03}"))
        if n % 4 == 1:
            app("patch", "repository", key, 1, {"set": {"stars": 100 + n}}, now=time(n + 9, ".040"))

        for number in (n + 1, n * 17 + 20):
            issue = key | {"number": number, "title": f"Fault {number} in {name}"}
            if number % 3:
                issue |= {"assignee": PEOPLE[number % 5], "body": "It stops.", "labels": ["bug", f"area{n}"]}
            if number % 4 == 0:
                issue |= {"status": "Closed", "comments": [{"author": PEOPLE[n % 4], "text": "Mended."}]}
            app("create", "issue", issue, now=time(n + 2, f".{number:03}"))
            if number % 5 == 0:
                changes = {"append": {"labels": ["triaged"]}}
                app("patch", "issue", key | {"number": number}, 1, changes, now=time(n + 12, ".500"))

        invitation = {"email": f"Guest{n}@Example.com", "code": f"Xk{n}Q{n * 37}", "invitedBy": PEOPLE[n % 3]}
        app("create", "invitation", invitation | {"expiresAt": EXPIRY + n * 3600})


def authjs(app: Application) -> None:
    for n in range(8):
        email = f"{'Person' if n % 2 else 'person'}{n}@example.com"
        # Someone who signs in by email has no name or image. Someone who uses a provider has no verified address.
        if n % 3 == 0:
            profile = {"emailVerified": time(n, f".{n * 125:03}")}
        else:
            profile = {
                "name": PEOPLE[n % 6],
                "image": f"https://example.com/{n}.png" if n % 4 else "",
                "emailVerified": None,
            }
        user = app("createUser", {"email": email} | profile, id=random_id(n))

        account = {"userId": user["id"], "providerAccountId": str(583231 + n * 977), "token_type": "bearer"}
        if n % 3:
            github = {"provider": "github", "type": "oauth", "access_token": f"token-{n}", "scope": "read:user"}
            app("linkAccount", account | github, id=random_id(100 + n))
        if n % 3 == 2:
            google = {"provider": "google", "type": "oidc", "access_token": f"access-{n}", "scope": "openid email"}
            google |= {
                "providerAccountId": f"10769150350006150715{n}",
                "id_token": f"id-{n}",
                "expires_at": 1_772_000_000 + n,
            }
            app("linkAccount", account | google, id=random_id(200 + n))

        expires = f"2040-01-{n + 1:02}T10:00:00.{n * 125:03}Z"
        app("createSession", {"sessionToken": random_id(300 + n), "userId": user["id"], "expires": expires})
        token = {"identifier": f"new{n}@example.com", "token": random_id(400 + n).replace("-", "") * 2}
        app("createVerificationToken", token | {"expires": expires})


def pynamodb(app: Application) -> None:
    for n in range(14):
        key = [["Amazon DynamoDB", "Python", "C#"][n % 3], f"Question {n}: why?"]
        post = {"forum_name": key[0], "subject": key[1], "author": PEOPLE[n % 6], "views": n * n}
        post["posted_at"] = time(n, f".{n * 70001:06}")
        if n % 4 == 1:
            post["expires"] = f"2040-01-{n:02}T00:00:00Z"
        if n % 5 in (2, 4):
            choices = [{"label": "Yes", "votes": n}, {"label": "No"}]
            app("create", "Poll", post | {"choices": choices, "voter_ids": [n, 1000 + n] if n > 4 else []})
        elif n % 2:
            post |= {"body": "It is slow.", "answered": True, "rating": n / 2, "tags": ["help", f"tag{n}"]}
            post |= {"notes": ["moved", "seen"], "client": {"agent": "curl", "retries": n}, "icon": "iVBORw0K"}
            moderation = {"moderator": "Ada", "locked": n > 5} | ({"reason": "Off topic"} if n > 5 else {})
            app("create", "Thread", post | {"moderation": moderation})
        else:
            app("create", "Thread", post)
        if n % 3 == 1:
            app("update", key, 1, {"views": 500 + n})


def enhanced(app: Application) -> None:
    for n in range(12):
        key = [["Acme", "globex", "Initech"][n % 3], f"C-{1000 + n * 37}"]
        customer = {"accountId": key[0], "customerId": key[1], "custName": PEOPLE[n % 6], "active": n % 4 != 0}
        customer |= {"tier": ["FREE", "PRO", "ENTERPRISE", "FREE"][n % 4], "note": "", "phones": [], "quotas": {}}
        customer |= {"registeredAt": time(n, ["", ".120", ".123456", ".123456789"][n % 4]), "balance": n * 12.25}
        if n % 2:
            customer |= {"email": f"Person{n}@example.com", "note": "Calls on Mondays", "roles": ["buyer", f"team{n}"]}
            customer |= {"phones": [f"555-01{n:02}"], "quotas": {"seats": n, f"project{n}": 3}}
            customer |= {"birthday": f"1980-{n:02}-15", "nextCall": f"2027-02-{n:02}T09:30:{n // 6 * 15:02}"}
            customer["address"] = {"street": f"{n} High St", "city": "Leeds", "unit": "2B" if n > 6 else None}
        if n % 5 == 0:
            customer["expiresAt"] = EXPIRY + n
        app("create", customer, now=time(n + 1, ".654321"))
        if n % 3 == 1:
            app("update", key, 1, {"active": True}, now=time(n + 10, ".100200300"))
