"""A later release finds what an earlier one made by these names and labels. Release 0.1.0 gave the values."""

import pytest

from certshift.planning.records import stack_label
from tests.support.envoy_model import NEW, key_of
from tests.support.layouts import every_order

OURS = {"app.kubernetes.io/managed-by": "certshift", "certshift.io/stack": "test"}
MADE = {
    ("ListenerSet", "bare", "bare.lab.test"): {"certshift.io/app": "c2018ac36c"},
    ("Certificate", "bare", "bare.lab.test-listener-tls"): {"certshift.io/app": "c2018ac36c"},
    ("Secret", "bare", "bare.lab.test-listener-tls"): {"certshift.io/app": "c2018ac36c"},
    ("SecurityPolicy", "bare", "deny-tls-bare-c2018ac36c"): {"certshift.io/app": "c2018ac36c"},
    ("ReferenceGrant", "gateway", "certshift-listenerset-c35eb8175b"): {"certshift.io/app": "2f9e35787a"},
    ("Secret", "gateway", "https-tls-drain-edef64768d"): {"certshift.io/drain": "faf0063e47"},
}


def test_what_a_move_makes():
    layout = every_order(NEW)
    layout.app("provided")
    layout.config["apps"]["provided"]["certificate"] = {"secretName": "provided-tls", "namespace": layout.home}
    stack = layout.stack()
    stack.up()
    written = {key_of(write.obj): write.obj["metadata"] for write in reversed(stack.writes)}
    for key, labels in MADE.items():
        assert written[key]["labels"].items() >= (OURS | labels).items()
    copy = written["SecurityPolicy", "bare", "deny-tls-bare-c2018ac36c"]
    assert copy["annotations"]["certshift.io/twin-of"] == "SecurityPolicy gateway/deny-tls-bare"


@pytest.mark.parametrize(
    ("project", "stack", "label"),
    [
        ("certshift", "prod", "certshift.prod"),
        ("my project", "org/prod", "my-project.org-prod-2cb6788a14"),
        ("p" * 70, "prod", "p" * 52 + "-fbc0822bff"),
    ],
)
def test_the_label_of_a_stack(project, stack, label):
    assert stack_label(project, stack) == label
