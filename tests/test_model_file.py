import json

import onnx
import pytest

from se_core import UserError, pretrained
from se_core.model_file import METADATA_KEY, ModelInfo


@pytest.fixture(scope="module")
def fields():
    (entry,) = onnx.load(pretrained.locate("tango/ear")).metadata_props
    return json.loads(entry.value)


@pytest.mark.parametrize(
    ("name", "value"), [("name", 5), ("inputs", 3), ("references", ["0"]), ("hop", 256.0)]
)
def test_a_field_of_the_wrong_type_is_named(fields, name, value):
    metadata = {METADATA_KEY: json.dumps(fields | {name: value})}
    with pytest.raises(UserError, match=rf"x\.onnx has a damaged description \({name} is"):
        ModelInfo.from_metadata(metadata, "x.onnx")
