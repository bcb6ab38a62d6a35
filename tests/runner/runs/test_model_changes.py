from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.model_changes import detect_model_changes


def test_model_change_finding_includes_template_diff():
    def make_metadata(model_hash, text):
        return ConfigurationMetadata(
            model_hash=model_hash, template_text="", template_hash="", own_template_text=text, request={}
        )

    assert detect_model_changes(make_metadata("a", "x"), make_metadata("a", "x"), 1) == []
    model, template = detect_model_changes(make_metadata("a", "x\ny"), make_metadata("b", "x\nz"), 1)
    assert (model.code, template.evidence.splitlines()[-2:]) == ("model-changed", ["-y", "+z"])
