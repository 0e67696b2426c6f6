"""S3 against MinIO, Azure against Azurite, and what each provider is sent, against a scripted server."""

import json
import os
from pathlib import Path

import h5py
import numcodecs
import pytest
import zarr
from building import assert_same, noise
from object_stores import SECRET
from web_server import publish

import zarrweave as zw

pytest_plugins = ["object_stores", "web_server"]

VALUES = noise((40, 60), "<f4")


@pytest.fixture(autouse=True)
def metadata_service(other_web, monkeypatch):
    """Clears the providers' variables, and stands in for their metadata services, which must go unasked."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_", "IDENTITY_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", os.path.abspath("home"))
    for name in "AWS_METADATA_ENDPOINT", "AZURE_MSI_ENDPOINT":
        monkeypatch.setenv(name, other_web.url)
    for name in "GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP":
        monkeypatch.setenv(name, other_web.host)
    yield other_web
    assert not other_web.log


@pytest.fixture(params=["minio", "azurite"])
def store(request):
    return request.getfixturevalue(request.param)


def allowing(store, **settings):
    return {f"{store.scheme}://": store.address | (settings or store.credentials)}


@pytest.mark.parametrize("name", ["refs.json", "a.zw", "a.parq"])
def test_references(name, store):
    awkward = "a b+c=é%41#[1]~"
    publish(VALUES, (16, 25), [numcodecs.Zlib()], folder=f"up/{awkward}")
    if name != "refs.json":
        zw.open(f"up/{awkward}/refs.json").save(f"up/{awkward}/{name}", relative=True)
    root = zw.open(f"{store.upload('up')}/{awkward}/{name}", allow=allowing(store))
    assert_same(root["v"][:], VALUES)
    assert root.check(deep=True)


@pytest.mark.parametrize("bucket", ["private", "public"])
def test_zarr_folders_are_listed_and_read(bucket, store):
    group = zarr.create_group("up/a.zarr")
    group.create_array("plain", data=VALUES, chunks=(20, 30))
    sharded = group.create_array(
        "g/sharded", shape=VALUES.shape, dtype="f4", chunks=(10, 30), shards=(20, 60)
    )
    sharded[:8] = VALUES[:8]
    allow = allowing(store) if bucket == "private" else {f"{store.scheme}://public": store.address}
    root = zw.open(f"{store.upload('up', bucket)}/a.zarr", allow=allow)
    assert list(root) == ["g", "plain"]
    assert_same(root["plain"][:], VALUES)
    assert_same(root["g/sharded"][:], sharded[:])
    assert root["plain"].manifest.shape == (2, 2)


def test_scan_and_a_changed_object(store):
    os.mkdir("up")
    with h5py.File("up/a.h5", "w") as file:
        file.create_dataset("v", data=VALUES, chunks=(16, 25))
    zw.scan(f"{store.upload('up')}/a.h5", allow=allowing(store)).save("a.zw")
    array = zw.open("a.zw", allow=allowing(store))["v"]
    assert_same(array[:], VALUES)
    with h5py.File("up/a.h5", "r+") as file:
        file["v"][0] = -1
    store.upload("up")
    with pytest.raises(zw.StaleSourceError, match="ETag"):
        array[0]


def test_credentials_from_the_environment(store, monkeypatch):
    publish(VALUES, folder="up")
    location = f"{store.upload('up')}/refs.json"
    for name, value in store.environment.items():
        monkeypatch.setenv(name, value)
    assert_same(zw.open(location)["v"][:], VALUES)
    for settings in {"anonymous": True}, store.wrong:
        with pytest.raises(zw.SourceError, match="403") as raised:
            zw.open(location, allow=allowing(store, **settings))
        assert SECRET not in str(raised.value)


def test_absent_and_short_objects(store):
    publish(VALUES, (20, 60), folder="up/short")
    publish(VALUES, folder="up/absent", location="gone.bin")
    os.truncate("up/short/data.bin", 100)
    prefix = store.upload("up")
    for name, row, message in (
        ("short", 0, "too short"),
        ("short", 39, "too short|416"),
        ("absent", 0, "not exist"),
    ):
        with pytest.raises(zw.SourceError, match=message):
            zw.open(f"{prefix}/{name}/refs.json", allow=allowing(store))["v"][row]
    with pytest.raises(FileNotFoundError):
        zw.open(f"{prefix}/gone.json", allow=allowing(store))


def test_a_presigned_url(minio):
    url = minio.presigned("GET", f"/private/{Path.cwd().name}/data.bin")
    publish(VALUES, folder="up", location=url)
    minio.upload("up")
    assert_same(zw.open("up/refs.json", allow=[minio.address["endpoint"]])["v"][:], VALUES)


def test_a_shared_access_signature_and_an_account_in_the_location(azurite):
    publish(VALUES, folder="up")
    location = azurite.upload("up").replace("az://private", "abfs://private@tester.dfs.core.windows.net")
    settings = {"endpoint": azurite.address["endpoint"], "sas_token": azurite.sas}
    assert_same(zw.open(f"{location}/refs.json", allow={location: settings})["v"][:], VALUES)


def read_from(web, scheme, **settings):
    """The headers of the requests for references and data in a bucket on the scripted server."""
    publish(VALUES, folder="bucket/a b")
    settings |= {"endpoint": web.url} | ({"account_name": "tester"} if scheme == "az" else {})
    root = zw.open(f"{scheme}://bucket/a b/refs.json", allow={f"{scheme}://bucket": settings})
    assert_same(root["v"][:], VALUES)
    assert {exchange.path for exchange in web.log} == {"/bucket/a b/refs.json", "/bucket/a b/data.bin"}
    return [exchange.asked for exchange in web.log]


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_without_a_whole_credential_requests_are_unsigned(scheme, web, monkeypatch):
    for name in [
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_ACCESS_KEY_ID_OLD",
        "GOOGLE_SERVICE_ACCOUNT_EMAIL",
        "AZURE_OPENAI_API_KEY",
        "AZURE_CLIENT_SECRET",
    ]:
        monkeypatch.setenv(name, "unrelated")
    login = Path("home/.config/gcloud/application_default_credentials.json")
    login.parent.mkdir(parents=True)
    login.write_text('{"type": "unknown"}')
    assert [headers["Authorization"] for headers in read_from(web, scheme)] == [None, None]


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_bearer_tokens(scheme, web):
    assert [headers["Authorization"] for headers in read_from(web, scheme, token="t")] == ["Bearer t"] * 2


def test_instance_metadata_is_asked_on_request(web, metadata_service):
    token = json.dumps({"access_token": "theirs", "expires_in": 3600}).encode()
    metadata_service.script = lambda exchange: exchange.answer(200, token)
    assert read_from(web, "gs", instance_metadata=True)[-1]["Authorization"] == "Bearer theirs"
    metadata_service.log.clear()


def test_the_callers_credentials_do_not_mix_with_the_environments(web, monkeypatch):
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN":
        monkeypatch.setenv(name, "inherited")
    headers = read_from(web, "s3", access_key_id="own", secret_access_key="own")[-1]
    assert "Credential=own/" in headers["Authorization"]
    assert "inherited" not in str(headers)
    with pytest.raises(ValueError, match="incomplete"):
        read_from(web, "s3", secret_access_key="own")
    with pytest.raises(ValueError, match='no setting "regoin"'):
        read_from(web, "s3", regoin="eu-west-3")


def test_the_region_is_found_once(web):
    def refuse_other_regions(exchange):
        if "/eu-west-3/" not in exchange.asked["Authorization"]:
            exchange.answer(301, x_amz_bucket_region="eu-west-3")

    web.script = refuse_other_regions
    read_from(web, "s3", access_key_id="own", secret_access_key="own")
    assert [exchange.status for exchange in web.log] == [301, 206, 206]
    web.script = lambda exchange: exchange.answer(400, x_amz_bucket_region="eu-west-3")
    with pytest.raises(zw.SourceError, match="400"):
        read_from(web, "s3")


def test_a_redirect_from_a_bucket_loses_its_signature(web):
    publish(VALUES, location="s3://bucket/data.bin")
    web.script = lambda exchange: "bucket" in exchange.path and exchange.answer(307, Location="/data.bin")
    settings = {
        "endpoint": web.url,
        "access_key_id": SECRET,
        "secret_access_key": "x",
        "session_token": SECRET,
    }
    assert_same(zw.open("refs.json", allow={"s3://bucket": settings, web.url: None})["v"][:], VALUES)
    assert [SECRET in str(exchange.asked) for exchange in web.log] == [True, False]


@pytest.mark.parametrize(
    "location", ["s3://bucket2/a/x", "s3://bucket/a2/x", "s3://bucket/a/../x", "gs://bucket/a/x"]
)
def test_buckets_are_under_the_access_rule(location, web, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.url)
    monkeypatch.setenv("GOOGLE_BASE_URL", web.url)
    publish(VALUES, location=location)
    with pytest.raises(zw.AccessError):
        zw.open("refs.json", allow="s3://bucket/a")["v"][0]
    assert not web.log


def test_google_lists_a_folder(web):
    listing = (
        b"<ListBucketResult><CommonPrefixes><Prefix>a.zarr/v/</Prefix></CommonPrefixes></ListBucketResult>"
    )
    web.script = lambda exchange: (
        "prefix=a.zarr%2F&" in f"{exchange.query}&" and exchange.answer(200, listing)
    )
    zarr.create_group("bucket/a.zarr").create_array("v", data=VALUES)
    root = zw.open("gs://bucket/a.zarr", allow={"gs://bucket": {"endpoint": web.url, "token": "t"}})
    assert list(root) == ["v"]
    assert_same(root["v"][:], VALUES)
    assert {exchange.asked["Authorization"] for exchange in web.log} == {"Bearer t"}


@pytest.mark.parametrize(
    ("scheme", "settings"), [("gs", {"token": SECRET}), ("az", {"sas_token": f"sig={SECRET}"})]
)
@pytest.mark.parametrize("status", [403, None])
def test_a_failed_listing_shows_no_credential(scheme, settings, status, web):
    zarr.create_group("bucket/a.zarr")
    settings = settings | {"endpoint": web.url} | ({"account_name": "tester"} if scheme == "az" else {})
    root = zw.open(f"{scheme}://bucket/a.zarr", allow={f"{scheme}://bucket": settings}, retries=0)
    web.script = lambda exchange: exchange.answer(
        status, f"<Error>{exchange.asked} {exchange.query}</Error>".encode()
    )
    with pytest.raises(zw.SourceError, match=r"a\.zarr") as raised:
        list(root)
    assert SECRET not in str(raised.value)


def test_prefixes_of_one_bucket_keep_their_own_settings(web):
    allow = {}
    for shift, name in enumerate(["aaa", "bbb"]):
        os.makedirs(f"{name}-host/bucket/{name}")
        (VALUES + shift).tofile(f"{name}-host/bucket/{name}/data.bin")
        keys = {"access_key_id": name, "secret_access_key": SECRET}
        allow[f"s3://bucket/{name}"] = {"endpoint": f"{web.url}/{name}-host"} | keys
    metadata = {"shape": [2, 40, 60], "chunks": [1, 40, 60], "dtype": "<f4"}
    refs = {f"{n}.0.0": [f"{prefix}/data.bin", 0, VALUES.nbytes] for n, prefix in enumerate(allow)}
    first, second = zw.open({".zarray": metadata} | refs, allow=allow)[...]
    assert_same(first, VALUES)
    assert_same(second, VALUES + 1)
    for exchange in web.log:
        assert f"Credential={exchange.path.split('/')[-2]}/" in exchange.asked["Authorization"]


def test_a_failed_listing_drops_no_group(web):
    zarr.create_group("bucket/a.zarr")
    top = "<ListBucketResult><CommonPrefixes><Prefix>a.zarr/g/</Prefix></CommonPrefixes></ListBucketResult>"

    def list_only_the_top(exchange):
        if "list-type" in exchange.query:
            exchange.answer(*(400,) if "g%2F" in exchange.query else (200, top.encode()))

    web.script, keys = list_only_the_top, {"access_key_id": "me", "secret_access_key": SECRET}
    with pytest.raises(zw.SourceError, match="400"):
        zw.open("s3://bucket/a.zarr", allow={"s3://bucket": {"endpoint": web.url} | keys}).keys()
