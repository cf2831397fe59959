"""Whatever a file holds, loading gives a fit or one of our errors, and a failed save harms nothing."""

import contextlib
import copy
import functools
import io
import json
import os
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pytulpa as pt
from pytulpa.storage.archive import VERSION
from tests.storage.kinds import fit_of

fuzzing = settings(derandomize=True, max_examples=250, deadline=None)
KINDS = [
    *(
        "awkward",
        "slopes",
        "mode hmc",
        "crossed",
        "custom",
        "areas",
        "smooth and series",
        "sites",
        "interval",
    ),
    *(
        Path(__file__).parent / "format_1" / f"{name}.tulpa"
        for name in ("zero_inflated_dot", "ordinal", "slopes")
    ),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("bad") / "fit.tulpa"


@functools.cache
def saved(name, path):
    fit_of(name).save(path)
    return path.read_bytes()


@pytest.fixture
def whole(path):
    return saved("awkward", path)


def members_of(whole):
    with zipfile.ZipFile(io.BytesIO(whole)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(members.pop("fit.json")), members


def write(path, document, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("fit.json", document if isinstance(document, str) else json.dumps(document))
        for name, contents in members.items():
            archive.writestr(name, contents, compression)


def refused(path, message):
    tracemalloc.start()
    try:
        with pytest.raises(pt.InputError, match=message):
            pt.load_fit(path)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def npy(descr, shape, body=b""):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, dict(descr=descr, fortran_order=False, shape=shape))
    return stream.getvalue() + body


def test_truncated(path, whole):
    for length in (0, 1, 20, 38, 500, len(whole) // 2, len(whole) - 30, len(whole) - 1):
        path.write_bytes(whole[:length])
        refused(path, "truncated")


def test_foreign(path):
    arrays = io.BytesIO()
    np.savez(arrays, x=np.ones(3))
    for contents in (b"y,x\n1,2\n", pickle.dumps(list(range(99))), arrays.getvalue()):
        path.write_bytes(contents)
        refused(path, "not a fit saved by pytulpa")
    write(path, {"format": "another"}, {})
    refused(path, "not a fit saved by pytulpa")


def test_newer(path):
    write(path, {"format": "pytulpa fit", "version": VERSION + 1}, {})
    refused(path, f"format {VERSION + 1}, from a newer pytulpa.*Upgrade")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (npy("<f8", (10**6, 10**6), bytes(80)), "disagrees with its size"),
        (npy("<f8", (10**15, 0)), "disagrees with its size"),
        (npy("<f8", (-1, -1), bytes(8)), "disagrees with its size"),
        (npy("|O", (1,), pickle.dumps([1])), "other things than numbers"),
        (npy("<f8", (5, 1), bytes(40)), "shape"),
    ],
    ids=["too large", "empty but long", "negative", "pickled", "other shape"],
)
def test_wrong_array_headers(path, whole, contents, message):
    document, members = members_of(whole)
    write(path, document, members | {document["results"]["draws"]["$array"]: contents})
    refused(path, message)


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_singular_prior(path, whole, value):
    document, members = members_of(whole)
    name = document["model"]["priors"]["coefficients"]["root"]["$array"]
    write(path, document, members | {name: npy("<f8", (2, 2), np.full(4, value, "<f8").tobytes())})
    refused(path, "singular")


@pytest.mark.parametrize("value", [1e-300, 2.0, 1e300])
def test_a_prior_of_another_scale(path, whole, value):
    document, members = members_of(whole)
    name = document["model"]["priors"]["coefficients"]["root"]["$array"]
    root = np.load(io.BytesIO(members[name])) * value
    write(path, document, members | {name: npy("<f8", (2, 2), root.astype("<f8").tobytes())})
    refused(path, "scales disagree")


def test_an_infinite_prior_mean(path, whole):
    document, members = members_of(whole)
    name = document["model"]["priors"]["coefficients"]["shift"]["$array"]
    write(path, document, members | {name: npy("<f8", (2,), np.full(2, np.inf, "<f8").tobytes())})
    refused(path, "missing or infinite")


def test_compressed_members_are_never_expanded(path, whole):
    document, members = members_of(whole)
    write(path, document, members | {"0.npy": npy("<f8", (2**22,), bytes(2**25))}, zipfile.ZIP_DEFLATED)
    refused(path, "more bytes than it has")


def test_absurd_documents(path, whole):
    write(path, "[" * 100_000, {})
    refused(path, "damaged")
    write(path, " " * (2**24 + 1), {})
    refused(path, "too large")
    document, members = members_of(whole)
    write(path, document | {"extra": [document["results"]["draws"]] * 10_000}, members)
    refused(path, "damaged")
    document["model"]["data"]["index"] = {"names": ["none:"], "range": [0, 10**12, 1]}
    write(path, document, members)
    refused(path, "differ in length")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"phi": 2.0}, "log-likelihood it recorded"),
        ({"formula": "count ~ x"}, "other parameters"),
        ({"formula": "count ~ print(x)"}, "damaged"),
    ],
)
def test_another_model_is_noticed(path, whole, change, message):
    document, members = members_of(whole)
    document["model"]["call"] |= change | {"beta_prior": None}
    write(path, document, members)
    refused(path, message)


@fuzzing
@given(st.floats(-1, 1, exclude_max=True), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(path, place, flip):
    changed = bytearray(saved("awkward", path))
    changed[int(place**3 * len(changed))] ^= flip  # most often near the ends, where the zip's own records are
    path.write_bytes(changed)
    try:
        loaded = pt.load_fit(path)
    except pt.InputError:
        return
    assert loaded.draws.equals(fit_of("awkward").draws)


def any_file(data, path):
    name = data.draw(st.sampled_from(KINDS))
    return name.read_bytes() if isinstance(name, Path) else saved(name, path)


def usable_or_refused(path):
    with contextlib.suppress(pt.InputError):
        assert "tulpa fit" in str(pt.load_fit(path).summary())


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@fuzzing
@given(
    st.data(),
    st.sampled_from(
        [None, True, -1, 0, 10**12, 10**400, 0.5, "", "nan", "x", [], {}, [[]], {"$array": "0.npy"}]
    ),
)
def test_a_changed_document_gives_a_usable_fit_or_our_error(path, data, value):
    document, members = members_of(any_file(data, path))
    options = list(places(document))
    node, key = options[data.draw(st.integers(0, len(options) - 1))]
    node[key] = copy.deepcopy(value)
    write(path, document, members)
    usable_or_refused(path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # an infinite draw has no SD
@settings(fuzzing, max_examples=100)
@given(st.data(), st.sampled_from([0, -1, np.nan, np.inf, 2**31 - 1]), st.sampled_from([0, -1, ...]))
def test_a_changed_array_gives_a_usable_fit_or_our_error(path, data, value, place):
    document, members = members_of(any_file(data, path))
    names = sorted(members)
    name = names[data.draw(st.integers(0, len(names) - 1))]
    array, stream = np.load(io.BytesIO(members[name])), io.BytesIO()
    if array.size:
        array[place] = np.array(value).astype(array.dtype)
    np.save(stream, array)
    write(path, document, members | {name: stream.getvalue()})
    usable_or_refused(path)


@pytest.mark.parametrize("fault", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch, fault):
    def fail(*_, **__):
        raise fault

    (tmp_path / "fit").write_bytes(b"old")
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(type(fault)):
        fit_of("poisson").save(tmp_path / "fit")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="permissions and links")
def test_saving_keeps_permissions_and_links(tmp_path):
    (tmp_path / "fit").touch(0o600)
    (tmp_path / "link").symlink_to(tmp_path / "fit")
    fit_of("poisson").save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "fit").stat().st_mode & 0o777 == 0o600
    assert pt.load_fit(tmp_path / "fit").family == "poisson"


def test_bad_paths(tmp_path):
    for call in (pt.load_fit, fit_of("poisson").save):
        with pytest.raises(pt.InputError, match="directory"):
            call(tmp_path)
        with pytest.raises(pt.InputTypeError, match="path"):
            call(3)
        with pytest.raises(FileNotFoundError, match="absent"):
            call(tmp_path / "absent" / "fit")
