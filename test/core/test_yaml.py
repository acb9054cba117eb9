"""Reading YAML files, and the errors for their mistakes."""

import contextlib

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.core import schema
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.yaml_text import read_yaml
from sim2real_ros.sim.site import Site

TEXT = """format: 1
robot: {model: arm.urdf}
policy: bundles/a
autostart: off
latency:
  delay: 1e-3\t# measured
"""


def load(tmp_path, content, kind=Deployment):
    path = tmp_path / "file.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return schema.load(path, kind)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        f"---\n{TEXT}record:\n...\n".encode(),
        TEXT.replace("1e-3", "'0.001'").encode(),
    ],
)
def test_encodings_and_line_endings_make_no_difference(tmp_path, content):
    loaded = load(tmp_path, content)
    assert loaded.latency.delay == 0.001
    assert loaded.autostart is False
    assert loaded.policy == tmp_path / "bundles" / "a"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (TEXT + "  dealy: 1\n", [":7:", "unknown key 'dealy'", "Did you mean 'delay'"]),
        (TEXT + "policy: b\n", [":7:", "given twice"]),
        (TEXT.replace("1e-3", "20"), [":6:", "latency.delay is 20", "0.5"]),
        (TEXT.replace("1e-3", "20 ms"), [":6:", "'auto'", "SI units"]),
        (TEXT.replace("1e-3", "nan"), ["latency.delay", "finite"]),
        (TEXT.replace("1e-3", "true"), ["latency.delay", "number"]),
        (TEXT + "limits:\n  velocity:\n    elbow: -1\n", [":9:", "velocity.elbow", "greater"]),
        (TEXT.replace("policy: bundles/a\n", ""), ["lacks the key 'policy'"]),
        (TEXT.replace("format: 1", "format: 2"), ["format 2", "upgrade"]),
        (TEXT + "task: {kind: insertion}\n", ["robot.wrench"]),
        (TEXT + "task: {seconds: 1}\n", [":7:", "task needs a known 'kind'. Add it."]),
        (TEXT + "task: {kind: wlak}\n", [":7:", "Did you mean 'walk'"]),
        (TEXT + "task:\n  kind: walk\n  seconds: -1\n", [":9:", "task.seconds is -1"]),
        (TEXT + "task: {kind: episode, seconds: 1, success: encoders}\n", ["operator or a topic"]),
        (TEXT + "record: !!python/object/apply:os.getcwd []\n", [":7:", "not allowed"]),
        (TEXT + "record: [\n", ["not valid YAML"]),
        ("", ["format: 1"]),
        (b"format: 1\n\xff\xfe\x00", ["UTF-8"]),
        pytest.param("a: " + "[" * 5000, ["deeper than the limit"], id="deep"),
        pytest.param("#" * 2**21, ["larger than the limit"], id="large"),
        ("a: &a [*a]", ["expands past the limit"]),
        (
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(25)),
            ["expands past the limit"],
        ),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, content, words):
    with pytest.raises(InputError) as refusal:
        load(tmp_path, content)
    for word in ["file.yaml", *words]:
        assert word in str(refusal.value)


def test_stated_keys_override_merged_ones(tmp_path):
    text = "format: 1\ndelay: &d {command: 0.1, state: 0.2}\n"
    text += "changes: [{at: 1, delay: {state: 0.3, <<: *d}}]"
    delay = load(tmp_path, text, Site).changes[0].delay
    assert (delay.command, delay.state) == (0.1, 0.3)


names = st.text("abcdefgh", min_size=1)
values = st.recursive(
    st.floats(allow_nan=False, allow_infinity=False) | st.integers(-999, 999) | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(names, values, min_size=1))
def test_what_pyyaml_writes_is_read_back(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "written.yaml"
    path.write_text(yaml.safe_dump(data))
    assert read_yaml(path).data == data


@given(st.sampled_from(list(Site.model_fields)), values | st.text())
def test_any_value_is_accepted_or_refused_cleanly(tmp_path_factory, key, value):
    with contextlib.suppress(InputError):
        text = yaml.safe_dump({"format": 1} | {key: value})
        assert isinstance(load(tmp_path_factory.getbasetemp(), text, Site), Site)
