"""A small Hub on 127.0.0.1, so that tests can push and pull with the real `huggingface_hub` client.

    from tests.hub_server import hub  # in a conftest.py; points this process and its children at the server

    def test_push(hub):
        store.push_to_hub("user/store")
        assert hub.repos["user/store"].private
        assert "README.md" in hub.repos["user/store"].files()

Datasets are listed as "datasets/user/name". Xet, pull requests and access control are left out.
"""

import base64
import hashlib
import json
import re
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

USER = "user"
LFS_SUFFIXES = (".safetensors", ".bin", ".npy", ".faiss", ".parquet", ".arrow", ".model")
LFS_BYTES = 100_000


class HubError(Exception):
    """The HTTP status, and the code that the client turns into an exception class."""


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=dict)  # hash -> {path: content}, oldest first
    refs: dict = field(default_factory=dict)  # branch or tag -> hash

    def resolve(self, revision):
        commit = self.refs.get(revision, revision)
        if commit not in self.commits:
            raise HubError(404, "RevisionNotFound")
        return commit

    def files(self, revision="main"):
        return self.commits[self.resolve(revision)]

    def commit(self, files, branch="main"):
        commit = hashlib.sha1(repr((len(self.commits), sorted(files.items()))).encode()).hexdigest()
        self.commits[commit], self.refs[branch] = files, commit
        return commit


class HubServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}
        self.lfs_objects = {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def create(self, name, files, private=False):
        self.repos[name] = Repo(private)
        self.repos[name].commit(files)

    def environment(self, home):
        """The variables that point a new process at this server, with a cache of its own."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN": "hf_test",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_OFFLINE": "0",
        }


@pytest.fixture
def hub(monkeypatch, tmp_path_factory):
    import datasets.config
    from huggingface_hub import HfFileSystem, constants, hf_api

    home = tmp_path_factory.mktemp("hf-home")
    with HubServer() as server:
        for name, value in server.environment(home).items():
            monkeypatch.setenv(name, value)
        # The libraries read those variables once, on import.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(home / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hf_api.api, "endpoint", server.url)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # a client that keeps its first endpoint
        monkeypatch.setattr(datasets.config, "HF_ENDPOINT", server.url)
        monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", home / "datasets")
        monkeypatch.setattr(datasets.config, "USE_PARQUET_EXPORT", False)  # asks another host
        monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
        yield server
        HfFileSystem.clear_instance_cache()


def is_lfs(path, size):
    return size > 0 and (path.endswith(LFS_SUFFIXES) or size > LFS_BYTES)


def describe(path, content):
    entry = {"type": "file", "path": path, "rfilename": path, "size": len(content)}
    entry["oid"] = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
    if is_lfs(path, len(content)):
        digest = hashlib.sha256(content).hexdigest()
        entry["lfs"] = {"oid": digest, "sha256": digest, "size": len(content), "pointerSize": 130}
    return entry


def list_tree(files):
    folders = {path[: slash.start()] for path in files for slash in re.finditer("/", path)}
    entries = [
        {"type": "directory", "path": folder, "oid": "0" * 40, "size": 0} for folder in sorted(folders)
    ]
    return entries + [describe(path, content) for path, content in files.items()]


NAME = r"(?P<name>(?:datasets/)?[^/]+/[^/]+)"
API = rf"/api/(?:models/)?{NAME}"
REVISION = r"(?P<revision>[^/]+)"
ROUTES = [
    ("GET", "/api/whoami-v2", "whoami"),
    ("POST", "/api/validate-yaml", "validate_card"),
    ("POST", "/api/repos/create", "create_repo"),
    ("PUT", f"{API}/settings", "change_settings"),
    ("GET", f"{API}(?:/revision/{REVISION})?", "info"),
    ("GET", f"{API}/tree/{REVISION}(?:/(?P<folder>.*))?", "tree"),
    ("POST", f"{API}/paths-info/{REVISION}", "paths_info"),
    ("POST", f"{API}/branch/{REVISION}", "create_branch"),
    ("POST", f"{API}/tag/{REVISION}", "create_tag"),
    ("POST", f"{API}/preupload/{REVISION}", "preupload"),
    ("POST", f"{API}/commit/{REVISION}", "commit"),
    ("POST", rf"/{NAME}\.git/info/lfs/objects/batch", "lfs_batch"),
    ("PUT", "/lfs/(?P<oid>[0-9a-f]+)", "lfs_upload"),
    ("GET", f"/{NAME}/resolve/{REVISION}/(?P<path>.+)", "download"),
]


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        url = urlsplit(self.path)
        self.query = parse_qs(url.query)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.status, self.reply_headers = 200, {}
        try:
            reply = self.route("GET" if self.command == "HEAD" else self.command, url.path)
        except HubError as error:
            self.status, code = error.args
            self.reply_headers["X-Error-Code"] = code
            reply = {"error": code}
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(self.status)
        for name, value in (self.reply_headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def route(self, method, path):
        for route_method, pattern, action in ROUTES:
            if method == route_method and (match := re.fullmatch(pattern, path)):
                arguments = {key: unquote(value) for key, value in match.groupdict().items() if value}
                if name := arguments.pop("name", None):
                    if name not in self.server.repos:
                        raise HubError(404, "RepoNotFound")
                    self.name, self.repo = name, self.server.repos[name]
                return getattr(self, action)(**arguments)
        print(f"The test Hub has no route for {method} {path}", file=sys.stderr)
        raise HubError(404, "NoSuchRoute")

    def log_message(self, *_):
        pass

    @property
    def json(self):
        return json.loads(self.body)

    def whoami(self):
        return {"type": "user", "name": USER, "orgs": [], "auth": {"accessToken": {"role": "write"}}}

    def validate_card(self):
        return {"errors": [], "warnings": []}

    def create_repo(self):
        prefix = "datasets/" if self.json.get("type") == "dataset" else ""
        name = f"{prefix}{self.json.get('organization') or USER}/{self.json['name']}"
        if name in self.server.repos:
            self.status = 409
        else:
            self.server.create(name, {".gitattributes": b""}, self.asks_for_private())
        return {"url": f"{self.server.url}/{name}"}

    def change_settings(self):
        if {"private", "visibility"} & self.json.keys():
            self.repo.private = self.asks_for_private()
        return {}

    def asks_for_private(self):
        return bool(self.json.get("private")) or self.json.get("visibility") == "private"

    def info(self, revision="main"):
        return {
            "id": self.name.removeprefix("datasets/"),
            "sha": self.repo.resolve(revision),
            "private": self.repo.private,
            "siblings": [describe(*file) for file in self.repo.files(revision).items()],
        }

    def tree(self, revision, folder=""):
        prefix = folder and folder + "/"
        entries = [
            entry for entry in list_tree(self.repo.files(revision)) if entry["path"].startswith(prefix)
        ]
        if folder and not entries:
            raise HubError(404, "EntryNotFound")
        recursive = self.query.get("recursive", [""])[0].lower() == "true"
        return [entry for entry in entries if recursive or "/" not in entry["path"].removeprefix(prefix)]

    def paths_info(self, revision):
        paths = parse_qs(self.body.decode())["paths"]
        return [entry for entry in list_tree(self.repo.files(revision)) if entry["path"] in paths]

    def create_branch(self, revision):
        if revision in self.repo.refs:
            raise HubError(409, "BranchExists")
        self.repo.refs[revision] = self.repo.resolve(self.json.get("startingPoint", "main"))
        return {}

    def create_tag(self, revision):
        self.repo.refs[self.json["tag"]] = self.repo.resolve(revision)
        return {}

    def preupload(self, revision):
        self.repo.resolve(revision)
        modes = {file["path"]: is_lfs(file["path"], file["size"]) for file in self.json["files"]}
        return {
            "files": [
                {"path": path, "uploadMode": "lfs" if lfs else "regular", "shouldIgnore": False}
                for path, lfs in modes.items()
            ]
        }

    def lfs_batch(self):
        return {
            "transfer": "basic",
            "objects": [
                item | {"actions": {"upload": {"href": f"{self.server.url}/lfs/{item['oid']}"}}}
                for item in self.json["objects"]
            ],
        }

    def lfs_upload(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise HubError(400, "BadDigest")
        self.server.lfs_objects[oid] = self.body
        return {}

    def commit(self, revision):
        files = dict(self.repo.files(revision))
        for operation in map(json.loads, self.body.splitlines()):
            value = operation["value"]
            match operation["key"]:
                case "file":
                    files[value["path"]] = base64.b64decode(value["content"])
                case "lfsFile":
                    files[value["path"]] = self.server.lfs_objects[value["oid"]]
                case "deletedFile":
                    if files.pop(value["path"], None) is None:
                        raise HubError(404, "EntryNotFound")
                case "deletedFolder":
                    prefix = value["path"].rstrip("/") + "/"
                    files = {path: content for path, content in files.items() if not path.startswith(prefix)}
        commit = self.repo.commit(files, revision)
        return {"commitOid": commit, "commitUrl": f"{self.server.url}/{self.name}/commit/{commit}"}

    def download(self, revision, path):
        self.reply_headers["X-Repo-Commit"] = self.repo.resolve(revision)
        content = self.repo.files(revision).get(path)
        if content is None:
            raise HubError(404, "EntryNotFound")
        entry = describe(path, content)
        self.reply_headers["ETag"] = f'"{entry.get("lfs", entry)["oid"]}"'
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start, last = int(wanted[1]), min(int(wanted[2] or len(content)), len(content) - 1)
            self.status, self.reply_headers["Content-Range"] = 206, f"bytes {start}-{last}/{len(content)}"
            return content[start : last + 1]
        return content
