"""One repository, served as GitHub's REST API documents it."""

import hashlib
import json
from collections import deque
from dataclasses import dataclass, field
from urllib.parse import urlencode

from tests.cadence.loopback import Loopback, Reply

REPOSITORY = "acme/api"
TOKEN = "test-token-do-not-print"


@dataclass
class Pull:
    number: int
    sha: str
    state: str = "open"
    draft: bool = False
    merged: bool = False
    conflicts: bool = False
    reviews: list = field(default_factory=list)

    def review(self, state="APPROVED", by="ana", association="MEMBER"):
        self.reviews.append(
            {
                "user": by and {"login": by},
                "author_association": association,
                "state": state,
                "commit_id": self.sha,
            }
        )
        return self

    def json(self):
        return {
            "number": self.number,
            "state": self.state,
            "draft": self.draft,
            "head": {"sha": self.sha},
            "merged_at": "2027-01-01T00:00:00Z" if self.merged else None,
        }


class GitHubServer(Loopback):
    def __init__(self):
        super().__init__()
        self.pulls = {}
        self.checks = {}
        self.statuses = {}
        self.permissions = {"ana": "write", "ben": "admin"}
        self.refusals = {}
        """By the end of a path."""
        self.interruptions = deque()
        self.not_modified = 0
        self.link_origin = self.url
        self.stale_list = None
        self.before_merge = self.after_merge = lambda pull: None

    def open(self, number, *checks):
        pull = self.pulls[number] = Pull(number, "")
        self.push(pull, *checks)
        return pull

    def push(self, pull, *checks):
        pull.sha = hashlib.sha1(f"{pull.number}{pull.sha}".encode()).hexdigest()
        self.checks[pull.sha] = list(checks)

    @property
    def merge_requests(self):
        return [(int(r.path.split("/")[-2]), r.body["sha"]) for r in self.requests if r.body]

    def handle(self, request):
        if self.interruptions:
            return self.interruptions.popleft()
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return Reply(401, {"message": "Bad credentials"})
        refused = (reply for end, reply in self.refusals.items() if request.path.endswith(end))
        reply = next(refused, None) or self._route(request)
        if request.method == "GET" and reply.status == 200:
            etag = f'W/"{hashlib.sha1(json.dumps(reply.body).encode()).hexdigest()}"'
            if request.headers["If-None-Match"] == etag:
                self.not_modified += 1
                return Reply(304)
            reply.headers["ETag"] = etag
        return reply

    def _route(self, request):
        match request.method, request.path.removeprefix(f"/repos/{REPOSITORY}/").split("/"):
            case "GET", ["pulls"]:
                pulls = [pull.json() for pull in self.pulls.values() if pull.state == "open"]
                return self._page(request, self.stale_list or pulls)
            case "GET", ["pulls", number] if int(number) in self.pulls:
                return Reply(200, self.pulls[int(number)].json())
            case "GET", ["pulls", number, "reviews"]:
                return self._page(request, self.pulls[int(number)].reviews)
            case "GET", ["commits", sha, "check-runs"]:
                runs = [_check_run(id, each) for id, each in enumerate(self.checks[sha])]
                return self._page(request, runs[::-1], under="check_runs")
            case "GET", ["collaborators", user, "permission"]:
                return Reply(200, {"permission": self.permissions.get(user, "read")})
            case "GET", ["commits", sha, "status"]:
                statuses = [{"state": state} for state in self.statuses.get(sha, [])]
                return self._page(request, statuses, under="statuses")
            case "PUT", ["pulls", number, "merge"]:
                return self._merge(self.pulls[int(number)], request.body["sha"])
        return Reply(404, {"message": "Not Found"})

    def _page(self, request, items, under=None):
        size, page = int(request.query.get("per_page", 30)), int(request.query.get("page", 1))
        shown, headers = items[(page - 1) * size : page * size], {}
        if page * size < len(items):
            query = urlencode(request.query | {"page": page + 1})
            headers["Link"] = f'<{self.link_origin}{request.path}?{query}>; rel="next"'
        return Reply(200, {"total_count": len(items), under: shown} if under else shown, headers)

    def _merge(self, pull, sha):
        self.before_merge(pull)
        if pull.state != "open" or pull.conflicts:
            return Reply(405, {"message": "Pull Request is not mergeable"})
        if sha != pull.sha:
            return Reply(409, {"message": "Head branch was modified."})
        pull.state, pull.merged = "closed", True
        self.after_merge(pull)
        return Reply(200, {"merged": True, "sha": "f" * 40})


def _check_run(id, check):
    """`check` is a result, or a name and a result."""
    name, result = (f"check-{id}", check) if isinstance(check, str) else check
    status = {"status": "completed", "conclusion": result}
    if result == "pending":
        status = {"status": "in_progress", "conclusion": None}
    return {"id": id, "name": name, "app": {"id": 1}, **status}
