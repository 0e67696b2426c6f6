"""What an untrusted reference file can reach, and where credentials go."""

import json
import os
import pickle
import re
import shlex
from pathlib import Path

import numcodecs
import numpy as np
import pytest
from web_server import publish

import zarrweave as zw

pytest_plugins = ["web_server"]

BYTE = {"zarr_format": 2, "shape": [1], "chunks": [1], "dtype": "|u1"}
SECRET = "s3cr3t"


@pytest.fixture(autouse=True)
def files(in_own_folder):
    """Each file holds the byte 7."""
    names = [
        "data/in",
        "data/sub/a b",
        "data/.hidden",
        "data/.git/in",
        "data2/out",
        "out",
        "else/out",
        "else2/out",
    ]
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"\7")
    for link, target in {"file-link": "../out", "folder-link": "../else", "inner-link": "sub/a b"}.items():
        Path("data", link).symlink_to(target)


def pointing_at(location, file="data/refs.json", base="", **options):
    Path(file).write_text(json.dumps({".zarray": BYTE, "0": [location, 0, 1]}))
    return zw.open(base + file, **options)


@pytest.mark.parametrize(
    "location", ["in", "./sub/../in", "../data/in", "$/data/in", "file://$/data/sub/a%20b", "inner-link"]
)
def test_files_below_the_folder_are_read(location, tmp_path):
    assert pointing_at(location.replace("$", str(tmp_path)))[0] == 7


@pytest.mark.parametrize(
    "location",
    [
        "../out",
        "$/out",
        "file://$/out",
        "file://localhost$/out",
        "sub/../../out",
        "%2e%2e/out",
        "..%2Fout",
        "../data2/out",
        "file-link",
        "folder-link/out",
        "folder-link/../out",
        ".hidden",
        ".git/in",
    ],
)
def test_other_files_need_the_value_that_the_error_shows(location, tmp_path, monkeypatch):
    location = location.replace("$", str(tmp_path))
    with pytest.raises(zw.AccessError) as raised:
        pointing_at(location)[0]
    allow, variable = re.search(r"allow=(\[.*\]) or set ZARRWEAVE_ALLOW=(.*)", str(raised.value)).groups()
    assert pointing_at(location, allow=json.loads(allow))[0] == 7
    monkeypatch.setenv("ZARRWEAVE_ALLOW", variable)
    assert pointing_at(location)[0] == 7


def test_a_refusal_does_not_tell_whether_the_file_exists():
    with pytest.raises(zw.AccessError):
        pointing_at("../absent")[0]


def test_a_link_behind_an_absent_folder_is_not_followed():
    with pytest.raises(zw.SourceError, match="does not exist"):
        pointing_at("absent/../folder-link/out")[0]


def test_a_link_behind_a_path_too_long_to_resolve_is_not_followed(tmp_path):
    os.chdir("data")
    for _ in range(20):
        os.mkdir("d" * 250)
        os.symlink("d" * 250, "s")
        os.chdir("s")
    os.symlink(tmp_path / "else", "leave")
    os.chdir(tmp_path)
    assert Path("data", "s/" * 20, "leave/out").read_bytes() == b"\7"
    with pytest.raises((zw.AccessError, zw.SourceError)):
        pointing_at("s/" * 20 + "leave/out")[0]


def test_the_suggested_value_is_one_word_to_a_shell(tmp_path):
    with pytest.raises(zw.AccessError) as raised:
        pointing_at("../it's $(x); y/out")[0]
    assert shlex.split(str(raised.value).split("ZARRWEAVE_ALLOW=")[1]) == [f"{tmp_path}/it's $(x); y/"]


@pytest.mark.parametrize("prefix", ["else", "else/"])
def test_a_prefix_ends_at_a_slash(prefix):
    assert pointing_at("../else/out", allow=[prefix])[0] == 7
    for location in "../else2/out", "../else/../out":
        with pytest.raises(zw.AccessError):
            pointing_at(location, allow=[prefix])[0]


@pytest.mark.parametrize("variable", ["HOME", "TMPDIR"])
def test_crowded_folders_reach_only_their_own_files(variable, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, str(tmp_path / "data"))
    assert pointing_at("in")[0] == 7
    with pytest.raises(zw.AccessError, match="directly there"):
        pointing_at("sub/a b")[0]


def test_references_in_memory_keep_the_folder_of_that_moment(tmp_path):
    os.chdir("data")
    inside, outside = (
        zw.open({".zarray": BYTE, "0": [name, 0, 1]}) for name in ("in", str(tmp_path / "out"))
    )
    os.chdir(tmp_path)
    assert inside[0] == 7
    with pytest.raises(zw.AccessError):
        outside[0]


def test_metadata_is_under_the_rule_too():
    Path("out").write_text(json.dumps(BYTE))
    Path("data/refs.json").write_text(json.dumps({".zarray": ["../out"]}))
    with pytest.raises(zw.AccessError):
        zw.open("data/refs.json")


@pytest.mark.parametrize("name", ["a.zw", "a.parq"])
def test_every_format_is_under_the_rule(name, tmp_path):
    publish(np.arange(3), folder="else", location=str(tmp_path / "else/data.bin"))
    zw.open("else/refs.json").save(f"data/{name}")
    with pytest.raises(zw.AccessError):
        zw.open(f"data/{name}")["v"][0]
    assert zw.open(f"data/{name}", allow="else")["v"][2] == 2


def test_joining_pickling_and_saving_do_not_widen_a_permission():
    forbidden, allowed = pointing_at("../else/out"), pointing_at("out", "else/refs.json")
    joined = zw.concat([allowed, forbidden])
    for array in joined, pickle.loads(pickle.dumps(joined)):
        assert array[0] == 7
        with pytest.raises(zw.AccessError):
            array[1]
    with pytest.raises(zw.AccessError, match="saving here would allow it"):
        joined.save("else/joined.zw")


def test_remap_moves_locations_and_the_rule_follows(web):
    assert pointing_at("/old/place/in", remap={"/old/place": "data", "/old": "else"})[0] == 7
    assert pointing_at(f"{web.url}/old/in", remap={f"{web.url}/old": "data"})[0] == 7
    assert not web.log
    for location, new in ("/old/out", "else"), ("/old/../out", "data"), ("/older/in", "data"):
        with pytest.raises(zw.AccessError):
            pointing_at(location, remap={"/old": new})[0]
    assert pointing_at("/old/out", remap={"/old": f"{web.url}/else?sig=1"}, allow=web.url)[0] == 7
    assert (web.log[0].path, web.log[0].query) == ("/else/out", "sig=1")


def test_devices_and_pipes_are_refused_even_if_allowed():
    os.mkfifo("data/pipe")
    for location in os.devnull, "pipe", "sub":
        with pytest.raises(zw.SourceError, match="not a regular file"):
            pointing_at(location, allow=[os.devnull])[0]
    with pytest.raises(zw.SourceError, match="not a regular file"):
        zw.open("data/pipe")


@pytest.mark.parametrize("location", ["in", "sub/a b", "@/data/sub/a%20b", "@/data/sub/../in"])
def test_remote_references_reach_their_own_prefix(location, web):
    assert pointing_at(location.replace("@", web.url), base=f"{web.url}/")[0] == 7


@pytest.mark.parametrize(
    "location",
    [
        "../out",
        "sub/../../out",
        ".hidden",
        "@/out",
        "@/data2/out",
        "@/data/../out",
        "@/data/%2e%2e/out",
        "@/data/..%2fout",
        "@/data/..%5cout",
        "@/data/..;/out",
        "@/data/%2ehidden",
        "OTHER/data/in",
        "$/data/in",
        "file://$/data/in",
    ],
)
def test_remote_references_reach_nothing_else(location, web, other_web, tmp_path):
    location = location.replace("@", web.url).replace("OTHER", other_web.url).replace("$", str(tmp_path))
    with pytest.raises(zw.AccessError):
        pointing_at(location, base=f"{web.url}/")[0]
    assert [exchange.path for exchange in web.log + other_web.log] == ["/data/refs.json"]


def test_local_references_make_no_request_unless_allowed(web, other_web):
    for location in f"{other_web.url}/out", f"{web.url}@{other_web.host}/out":
        with pytest.raises(zw.AccessError, match=re.escape(f'allow=["{other_web.url}/"]')):
            pointing_at(location, allow=[web.url, other_web.url[:-1]])[0]
    assert not web.log + other_web.log


def redirect(web, path, target):
    web.script = lambda exchange: exchange.path == path and exchange.answer(307, Location=target)


def test_redirects_are_under_the_rule(web, other_web, tmp_path):
    array = pointing_at("moved", base=f"{web.url}/")
    redirect(web, "/data/moved", "in")
    assert array[0] == 7
    for target in "/out", "../data2/out", f"{other_web.url}/data/in":
        redirect(web, "/data/moved", target)
        with pytest.raises(zw.AccessError, match="after a redirect"):
            array[0]
    redirect(web, "/data/moved", f"file://{tmp_path}/data/in")
    with pytest.raises(zw.SourceError, match="invalid location"):
        array[0]
    assert all(exchange.path.startswith("/data/") for exchange in web.log)
    assert not other_web.log


@pytest.mark.parametrize("target", ["@/data/in", "@/data2/out", "OTHER/data/in"])
def test_credentials_go_only_to_their_prefix(target, web, other_web):
    allow = {f"{web.url}/data": {"token": SECRET, "headers": {"X-Key": SECRET}}, web.url: None}
    allow[other_web.url] = {"headers": {"X-Other": "theirs"}}
    redirect(web, "/data/moved", target.replace("@", web.url).replace("OTHER", other_web.url))
    assert pointing_at(f"{web.url}/data/moved", allow=allow)[0] == 7
    first, second = (exchange.asked for exchange in web.log + other_web.log)
    assert (first["Authorization"], first["X-Key"], first["X-Other"]) == (f"Bearer {SECRET}", SECRET, None)
    assert (SECRET in str(second)) == (target == "@/data/in")
    assert (second["X-Other"] == "theirs") == target.startswith("OTHER")


def test_a_password_in_a_url_is_sent_and_not_passed_on(web, other_web):
    redirect(web, "/moved", f"{other_web.url}/out")
    assert pointing_at(f"http://me:pw@{web.host}/moved", allow=[web.url, other_web.url])[0] == 7
    assert [exchange.asked["Authorization"] for exchange in web.log + other_web.log] == [
        "Basic bWU6cHc=",
        None,
    ]


def shown(node):
    """All that a user might print, log or send to a dashboard."""
    store = zw.Store(node)
    texts = [repr(node), node._repr_html_(), repr(store), node.__dask_tokenize__(), store.__dask_tokenize__()]
    if isinstance(node, zw.Array):
        plan = node.plan(...)
        texts += [repr(node.manifest), repr(node.manifest[0]), repr(plan), repr(list(plan)), repr(node.parts)]
    return str([*texts, node.check()])


@pytest.mark.parametrize("fault", [None, 401, 404, 503, "hang up", "redirect"])
@pytest.mark.parametrize("kind", ["settings", "query", "password"])
def test_credentials_are_never_shown(kind, fault, web, other_web):
    base = f"http://me:{SECRET}@{web.host}" if kind == "password" else web.url
    query = f"?X-Amz-Signature={SECRET}%2F" if kind == "query" else ""
    allow = {web.url: {"token": SECRET, "headers": {"X-Key": SECRET}} if kind == "settings" else None}
    publish(np.arange(3), location=f"{base}/data.bin{query}")
    root = zw.open(f"{base}/refs.json{query}", allow=allow, retries=0)
    assert root["v"][2] == 2
    assert all(exchange.query == query[1:] for exchange in web.log)
    if fault is None:
        assert SECRET not in shown(root) + shown(root["v"])
        return
    status = {"hang up": None, "redirect": 302}.get(fault, fault)
    web.script = lambda exchange: exchange.answer(
        status, SECRET.encode(), Location=f"{other_web.url}/?sig={SECRET}"
    )
    other_web.script = lambda exchange: exchange.answer(403)
    for action in lambda: root["v"][0], root.stamped, lambda: zw.open(f"{base}/refs.json{query}", retries=0):
        with pytest.raises((zw.Error, FileNotFoundError)) as raised:
            action()
        assert web.host in str(raised.value)
        assert SECRET not in str(raised.value) + str(root.check())


@pytest.mark.parametrize(
    "settings",
    [SECRET, {"token": f"{SECRET}\n"}, {"headers": {"X": [SECRET]}}, {"headers": SECRET}, {"tokn": SECRET}],
)
def test_invalid_settings_are_refused_without_being_quoted(settings, web):
    with pytest.raises((ValueError, TypeError)) as raised:
        pointing_at(f"{web.url}/out", allow={web.url: settings})[0]
    assert SECRET not in str(raised.value)
    assert not web.log


def test_credentials_are_never_saved(web):
    publish(np.arange(3))
    root = zw.open(f"{web.url}/refs.json", allow={web.url: {"token": SECRET}}).stamped()
    root.save("a.json")
    root.save("a.zw")
    blocks = numcodecs.Zstd().decode(Path("a.zw").read_bytes()[32:])
    for saved in Path("a.json").read_bytes(), blocks:
        assert web.host.encode() in saved
        assert SECRET.encode() not in saved
    for location in f"{web.url}/out?sig={SECRET}", f"http://me:{SECRET}@{web.host}/out":
        with pytest.raises(zw.AccessError, match="never saved") as raised:
            pointing_at(location).save("b.zw")
        assert SECRET not in str(raised.value)
        assert not Path("b.zw").exists()


def test_a_pickle_carries_credentials_to_workers_and_a_token_does_not_depend_on_them(web):
    first, second = (
        zw.open({".zarray": BYTE, "0": [f"{web.url}/out", 0, 1]}, allow={web.url: {"token": token}})
        for token in "ab"
    )
    assert first.__dask_tokenize__() == second.__dask_tokenize__()
    assert pickle.loads(pickle.dumps(second))[0] == 7
    assert web.log[0].asked["Authorization"] == "Bearer b"


def test_check_judges_each_permission_that_a_file_was_joined_with():
    Path("refs").mkdir()
    Path("data.bin").write_bytes(b"x")
    metadata = {"shape": [1], "chunks": [1], "dtype": "|u1"}
    Path("refs/a.json").write_text(json.dumps({".zarray": metadata, "0": ["../data.bin", 0, 1]}))
    report = zw.concat([zw.open("refs/a.json", allow="."), zw.open("refs/a.json")]).check()
    assert (report.sources, len(report.problems)) == (1, 1)
