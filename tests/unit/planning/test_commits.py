"""Which writes are Git's to make, for every subject."""

import pytest

from certshift.gateway.spec.kinds import HTTP_ROUTE
from certshift.kube.writes import Create, Delete, Patch, annotate, manifest
from certshift.planning import Act, Commit, Decision, Entry, Hold, Wait
from certshift.planning.commits import by_commit
from certshift.planning.steps import together
from certshift.planning.writers import FLUX_PAUSE, LAST_APPLIED, PAUSED_BY, Tool, reconciler_of, tool_of

FLUX = {"kustomize.toolkit.fluxcd.io/name": "apps"}
HELM = {"app.kubernetes.io/managed-by": "Helm"}


def route(labels=None, manager=None, **metadata):
    fields = {"f:spec": {"f:hostnames": {}}, "f:metadata": {"f:annotations": {"f:theirs": {}}}}
    metadata |= {"labels": labels, "managedFields": [{"manager": manager, "fieldsV1": fields}] if manager else []}
    return manifest(HTTP_ROUTE, "shop", "shop", metadata, spec={"hostnames": ["a", "b"], "rules": []})


def edit(obj):
    return Patch(HTTP_ROUTE, obj, {"spec": {"hostnames": ["b", "c"], "rules": None}})


@pytest.mark.parametrize(
    ("obj", "tool"),
    [
        (route(), None),
        (route(manager="kubectl-client-side-apply"), None),
        (route(FLUX), Tool.FLUX),
        (route(manager="kustomize-controller"), Tool.FLUX),
        (route(FLUX, annotations={FLUX_PAUSE: "disabled"}), None),
        (route(FLUX, annotations={FLUX_PAUSE: "disabled", PAUSED_BY: "test"}), Tool.FLUX),
        (route(HELM), Tool.HELM),
        (route(annotations={"meta.helm.sh/release-name": "shop"}), Tool.HELM),
        (route(HELM | {"helm.toolkit.fluxcd.io/name": "shop"}), Tool.FLUX_HELM),
        (route(HELM, "helm-controller"), Tool.FLUX_HELM),
        (route(HELM, "argocd-controller"), Tool.ARGO_CD),
        (route(annotations={"argocd.argoproj.io/tracking-id": "shop"}), Tool.ARGO_CD),
    ],
)
def test_each_tool_is_known_by_its_marks_or_its_field_manager(obj, tool):
    assert tool_of(obj) == tool


def test_a_tool_that_does_not_apply_a_field_does_not_own_it():
    assert tool_of(route(FLUX, "kustomize-controller"), "f:rules") is None


def test_after_a_client_side_apply_a_field_is_git_s_whoever_last_changed_it():
    adopted = route(manager="argocd-controller")
    adopted["metadata"]["managedFields"].append({"manager": "terraform", "fieldsV1": {"f:spec": {"f:rules": {}}}})
    assert tool_of(adopted, "f:rules") == Tool.ARGO_CD
    adopted["metadata"]["annotations"] = {LAST_APPLIED: '{"spec": {"listeners": [{"name": "a", "port": 1}]}}'}
    listed = [tool_of(adopted, "f:listeners", f'k:{{"name":"{name}"}}') for name in "ab"]
    assert (listed, tool_of(adopted, "f:rules")) == ([Tool.ARGO_CD, None], None)


def test_an_owning_controller_comes_before_the_marks_that_it_copied():
    owned = route(FLUX, ownerReferences=[{"kind": "App", "name": "shop", "controller": True}])
    assert reconciler_of(owned) == "the controller of App shop"


def test_a_write_to_an_object_of_git_becomes_a_commit_that_is_no_hold():
    change = edit(route(FLUX))
    step = by_commit(Act("Edit", "edited", [change]))
    assert step.changes == [change]
    assert step.message.endswith(
        'in HTTPRoute shop/shop (Flux), remove "a" from spec.hostnames, add "c" to spec.hostnames, remove spec.rules.'
    )
    decision = Decision(Entry("apps", "shop"), step)
    assert (decision.report()["state"], decision.pending) == ("awaitingCommit", False)


def test_the_writes_before_it_are_made_first_and_those_after_it_wait():
    before, change, after = Create(HTTP_ROUTE, route(FLUX)), edit(route(FLUX)), edit(route())
    assert by_commit(Act("Edit", "", [before, change, after])).writes == [before]
    assert by_commit(Act("Edit", "", [change, after])).changes == [change]


def test_only_an_annotation_that_git_wrote_needs_a_commit():
    obj = route(FLUX, "kustomize-controller")
    assert isinstance(by_commit(Act("Note", "", [annotate(HTTP_ROUTE, obj, {"ours": "1"})])), Act)
    assert isinstance(by_commit(Act("Note", "", [annotate(HTTP_ROUTE, obj, {"theirs": None})])), Commit)


def test_ignore_other_writers_writes_directly():
    act = Act("Edit", "", [edit(route(FLUX))])
    assert by_commit(act, ignore_other_writers=True) is act


def test_an_object_of_git_is_never_deleted():
    assert isinstance(by_commit(Act("Tidy", "", [Delete(HTTP_ROUTE, route(HELM))])), Hold)


def test_independent_commits_join_once_nothing_else_is_left():
    first, second = (by_commit(Act("Edit", "", [edit(route(marks))])) for marks in (FLUX, HELM))
    assert together([first, second]).changes == [*first.changes, *second.changes]
    assert together([first, Wait("Soon", "")]) == Wait("Soon", "")


def test_joined_steps_are_announced_only_if_one_of_them_is():
    quiet, loud = (Act("Edit", "", [edit(route())], announced=each) for each in (False, True))
    assert [together(steps).announced for steps in ([quiet], [quiet, quiet], [quiet, loud])] == [False, False, True]
