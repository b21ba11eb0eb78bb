"""Moves where Git owns the Gateway or the routes, against the stand-in reconciler."""

from dataclasses import replace
from datetime import timedelta
from random import Random

import pytest

from certshift.engine.run import CannotRemoveError
from certshift.planning.writers import FLUX_PAUSE, PAUSED_BY
from tests.support.commit_journeys import commit_journey, converge, one_route_for_all
from tests.support.envoy_model import NEW, OLD, key_of
from tests.support.fake_git import FakeGit, offered
from tests.support.fake_ingress import IngressLayout
from tests.support.journeys import specs
from tests.support.layouts import WILDCARD, Layout
from tests.support.policies import LOCAL_SECRET, on_listener
from tests.support.runs import Killed
from tests.support.scene import all_in, outcomes
from tests.support.traffic import Traffic
from tests.unit.gateway.test_guards import findings

GATEWAY = ("Gateway", "gateway", "shared")
ROUTE = ("HTTPRoute", "shop", "shop")
SET = ("ListenerSet", "shop", "shop.lab.test")


def layout_of(*names, shared=()):
    layout = Layout()
    if shared:
        layout.shared_listener()
        layout.keep_http2()
    for name in names:
        layout.app(name)
    for name in shared:
        layout.app(name, on="https")
    return layout


def in_git(layout, tool="flux", keys=None, version=OLD, watched=True):
    stack = layout.stack(version)
    git = FakeGit(stack.cluster, tool, keys)
    if watched:
        Traffic(layout, stack.cluster)
    return stack, git


def merge(stack, git, times=1):
    """Returns the kinds in the last commit."""
    for _ in range(times):
        stack.up()
        assert git.commit(offered(stack))
        kinds = {key[0] for key in git.behind()}
        git.sync()
    return kinds


def answer(stack, host="shop.lab.test"):
    return stack.cluster.model().request(443, host, host).status


@pytest.mark.parametrize("seed", [*range(5), 135])
def test_random_layouts_move_and_return_with_partial_syncs_kills_and_reverts(seed):
    commit_journey(seed)


@pytest.mark.parametrize("seed", [42, 48, 193])
def test_one_host_s_rewrite_takes_no_parent_and_turns_no_tie_of_the_route_s_other_hosts(seed):
    commit_journey(seed, one_route=True)


@pytest.mark.parametrize(("tool", "admitted"), [("flux", False), ("argo", False), ("helm", True)])
def test_apps_of_every_kind_share_three_merges_each_way(tool, admitted):
    layout = layout_of("shop", shared=["wiki", "docs"])
    layout.app("blog", "wiki")
    both = layout.app("both", routed=False)
    layout.route("both", "both", [both.hostname], [layout.ref("http"), layout.ref(both.listener)])
    if admitted:
        layout.allow_listeners("All")
    stack, git = in_git(layout, tool)
    start = specs(stack.cluster)
    reports, merges = converge(stack, git)
    all_in(reports, "onListenerSet")
    assert merges == 3
    assert not any("warnings" in report for report in reports.values())
    assert not any(file["metadata"]["annotations"] for file in git.files.values())
    stack.attach("gateway")
    reports, merges = converge(stack, git)
    all_in(reports, "onGateway")
    assert (merges, specs(stack.cluster)) == (3, start)


def test_up_never_writes_a_spec_that_git_owns_and_each_step_waits_for_the_one_before():
    stack, git = in_git(layout_of("shop"))
    for kinds in ({"HTTPRoute"}, {"Gateway"}, {"HTTPRoute"}):
        all_in(stack.up(), "awaitingCommit")
        assert not [each for each in stack.writes if key_of(each.obj) in git.files and "spec" in each.changes]
        changes = offered(stack)
        assert {each.kind.name for each in changes} == kinds
        git.commit(changes)
        stack.up()
        assert not git.commit(offered(stack))
        git.sync()
        assert not offered(stack)
    all_in(stack.up(), "onListenerSet")


@pytest.mark.parametrize(
    ("owners", "advice"), [([], "Unless another"), ([{"kind": "Gateway", "name": "shared"}], "Do not")]
)
def test_a_switch_that_costs_the_old_certificate_must_not_be_reverted(owners, advice):
    layout = layout_of("shop")
    layout.find("Certificate", "shop-cert")["metadata"]["ownerReferences"] = owners
    stack, git = in_git(layout, watched=False)
    merge(stack, git)
    stack.up()
    assert stack.preview()["shop"].step.revert.startswith(advice)


def test_the_first_commit_needs_no_run_before_it():
    stack, _ = in_git(layout_of("shop", shared=["wiki"]))
    assert len(offered(stack)) == 2


@pytest.mark.parametrize("version", [OLD, NEW])
def test_two_hosts_of_one_route_share_its_commits(version):
    layout = Layout()
    if version == NEW:
        layout.allow_listeners("All")
        layout.deployment("envoy-gateway", "envoyproxy/gateway:v1.9.1", labels={"control-plane": "envoy-gateway"})
    apps = [layout.app(name, "shop", routed=False) for name in ("shop", "www")]
    layout.route("shop", "shop", [app.hostname for app in apps], [layout.ref(app.listener) for app in apps])
    stack, git = in_git(layout, version=version)
    assert converge(stack, git)[1] == 3
    assert [ref["name"] for ref in git.files[ROUTE]["spec"]["parentRefs"]] == ["shop.lab.test", "www.lab.test"]


def on_one_route(own, shared, admitted):
    layout = layout_of(*own)
    if shared:
        layout.shared_listener(WILDCARD)
        layout.keep_http2()
    for name in shared:
        layout.app(name, on="https")
    one_route_for_all(layout, Random(1))
    if admitted:
        layout.allow_listeners("All")
    return in_git(layout, "argo")


@pytest.mark.parametrize(("own", "shared", "admitted"), [("abc", "", True), ("a", "bc", False)])
def test_the_hosts_of_one_route_share_its_rewrite_and_three_merges_each_way(own, shared, admitted):
    stack, git = on_one_route(own, shared, admitted)
    start = specs(stack.cluster)
    for where, state in (("listenerSet", "onListenerSet"), ("gateway", "onGateway")):
        stack.attach(where)
        reports, merges = converge(stack, git)
        assert (set(outcomes(reports).values()), merges) == ({state}, 3)
    assert specs(stack.cluster) == start


def test_a_shared_rewrite_stays_until_its_last_host_has_moved_or_gone_back():
    stack, git = on_one_route("ab", "", admitted=True)
    merge(stack, git)
    stack.up()
    stack.apps["b"]["owner"] = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "gone"}
    assert outcomes(converge(stack, git)[0]) == {"a": "awaitingCommit", "b": "OwnerNotFound"}
    stack.apps["b"]["attach"] = "gateway"
    reports, merges = converge(stack, git)
    assert (outcomes(reports), merges) == ({"a": "onListenerSet", "b": "onGateway"}, 1)


@pytest.mark.parametrize(("keys", "merges"), [([ROUTE], 2), ([GATEWAY], 1)])
def test_only_what_git_owns_takes_a_commit(keys, merges):
    stack, git = in_git(layout_of("shop"), keys=keys)
    reports, taken = converge(stack, git)
    assert (outcomes(reports), taken) == ({"shop": "onListenerSet"}, merges)


def test_a_new_app_is_admitted_by_commit():
    layout = layout_of("shop")
    layout.config["apps"]["shop"] |= {"hostname": "new.lab.test", "service": {"name": "new", "port": 80}}
    stack, git = in_git(layout, watched=False)
    assert converge(stack, git)[1] == 1
    assert answer(stack, "new.lab.test") == 200


def test_tls_is_disabled_and_enabled_by_commit():
    stack, git = in_git(layout_of("shop"), watched=False)
    stack.apps["shop"]["tls"] = "disabled"
    all_in(converge(stack, git)[0], "disabled")
    del stack.apps["shop"]["tls"]
    all_in(converge(stack, git)[0], "onListenerSet")


@pytest.mark.parametrize("shared", [False, True])
def test_commits_that_are_reverted_from_the_last_to_the_first_fail_no_request(shared):
    stack, git = in_git(layout_of(shared=["shop"]) if shared else layout_of("shop"), "argo")
    converge(stack, git)
    for earlier in git.history[-2::-1]:
        git.history.append(earlier)
        git.sync()
        all_in(stack.up(), "awaitingCommit")
    assert converge(stack, git)[1] == 3


def test_an_app_that_comes_after_the_switch_was_offered_makes_no_set_that_it_would_admit():
    layout = layout_of("shop")
    layout.app("late", "shop")
    late = layout.config["apps"].pop("late")
    stack, git = in_git(layout)
    merge(stack, git)
    stack.up()
    switch = offered(stack)
    stack.apps["late"] = late
    all_in(stack.up(), "awaitingCommit")
    assert [key for key in stack.cluster.objects if key[0] == "ListenerSet"] == [SET]
    git.commit(switch)
    git.sync()
    all_in(converge(stack, git)[0], "onListenerSet")


def test_a_commit_that_only_admits_is_safe_whatever_happens_before_it_is_merged():
    layout = layout_of("shop")
    stack, git = in_git(layout)
    stack.cluster.patch(GATEWAY, {"metadata": {"annotations": {"certshift.io/gateway": '{"admitted":["shop"]}'}}})
    merge(stack, git)
    stack.up()
    (admission,) = offered(stack)
    assert (list(admission.changes["spec"]), SET in stack.cluster.objects) == (["allowedListeners"], False)
    all_in(converge(stack, git)[0], "onListenerSet")


def test_the_further_hosts_of_an_app_share_its_commits():
    layout = Layout()
    layout.keep_http2()
    apps = [layout.app(name, "shop", routed=False) for name in ("shop", "www")]
    layout.route("shop", "shop", [app.hostname for app in apps], [layout.ref(app.listener) for app in apps])
    layout.config["apps"]["shop"]["extraHostnames"] = [layout.config["apps"].pop("www")["hostname"]]
    stack, git = in_git(layout)
    for where, state in (("listenerSet", "onListenerSet"), ("gateway", "onGateway")):
        stack.attach(where)
        reports, merges = converge(stack, git)
        assert (set(outcomes(reports).values()), merges) == ({state}, 3)


def test_a_host_from_an_ingress_is_admitted_by_commit():
    stack = IngressLayout().stack()
    reports, merges = converge(stack, FakeGit(stack.cluster, keys=[GATEWAY]))
    assert (outcomes(reports), merges) == ({"shop": "onBoth"}, 1)


def test_the_switch_of_a_namespace_waits_for_all_its_routes_to_arrive():
    layout = layout_of("shop")
    layout.app("slow", "shop")
    stack, git = in_git(layout)
    git.commit(offered(stack))
    git.sync([ROUTE])
    assert stack.up()["shop"]["reason"] == "EarlierCommit"
    assert [each.obj["metadata"]["name"] for each in offered(stack)] == ["slow"]


def test_a_hold_leaves_the_set_that_an_open_pull_request_counts_on():
    stack, git = in_git(layout_of("shop"))
    merge(stack, git)
    stack.up()
    switch = offered(stack)
    stack.apps["shop"]["owner"] = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "gone"}
    assert outcomes(stack.up()) == {"shop": "OwnerNotFound"}
    assert not offered(stack)
    git.commit(switch)
    git.sync()
    assert answer(stack) == 200


def with_open_switch(shared=False, version=NEW):
    stack, git = in_git(layout_of(shared=["shop"]) if shared else layout_of("shop"), version=version, watched=False)
    merge(stack, git)
    stack.up()
    assert findings(stack) == [("warning", "AwaitingCommit")]
    return stack, git, offered(stack), stack.apps["shop"]["hostname"]


@pytest.mark.parametrize(("shared", "held"), [(False, False), (True, False), (False, True)])
def test_a_new_policy_takes_the_open_switch_back_until_a_run_has_copied_it(shared, held):
    stack, git, switch, host = with_open_switch(shared)
    stack.cluster.store(on_listener("https" if shared else "tls-shop", "Deny"))
    if held:
        stack.apps["shop"]["owner"] = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "gone"}
    assert (offered(stack), findings(stack)[0]) == ([], ("critical", "DoNotMerge"))
    stack.up()
    assert (bool(offered(stack)), findings(stack)[0][0]) == (not held, "warning")
    git.commit(switch)
    git.sync()
    assert answer(stack, host) == 403
    assert held or outcomes(converge(stack, git)[0]) == {"shop": "onListenerSet"}


@pytest.mark.parametrize(
    ("shared", "version", "end"),
    [(False, NEW, "ProbeWorse"), (False, OLD, "PolicyDrifted"), (True, OLD, "PolicyNotPortable")],
)
def test_a_switch_that_is_merged_past_a_new_policy_is_critical_until_that_is_in_force(shared, version, end):
    stack, git, switch, host = with_open_switch(shared, version)
    stack.cluster.store(on_listener("https" if shared else "tls-shop", "Deny"))
    git.commit(switch)
    git.sync()
    assert (offered(stack), findings(stack)) == ([], [("critical", "PolicyDrifted")])
    stack.up()
    assert answer(stack, host) == 403 or findings(stack) == [("critical", "PolicyDrifted")]
    assert outcomes(converge(stack, git)[0])["shop"] == end
    assert answer(stack, host) == 403


@pytest.mark.parametrize("late", ["policy", "route"])
def test_what_no_run_can_carry_over_keeps_the_open_switch_unsafe(late):
    stack, git, *_ = with_open_switch()
    if late == "policy":
        stack.cluster.store(on_listener("tls-shop", "Deny", **LOCAL_SECRET))
    else:
        route = git.history[0][ROUTE] | {key: stack.cluster.objects[ROUTE][key] for key in ("apiVersion", "kind")}
        metadata = {"namespace": "shop", "name": "late", "labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}
        stack.cluster.store(route | {"metadata": metadata})
    stack.up()
    assert findings(stack)[0] == ("critical", "DoNotMerge")
    assert "Gateway" not in {each.kind.name for each in offered(stack)}


def test_a_revert_of_the_routes_beside_an_admitted_set_is_mended_without_a_commit():
    layout = layout_of("shop")
    layout.allow_listeners("All")
    stack, git = in_git(layout, watched=False)
    merge(stack, git)
    stack.up()
    git.revert()
    git.sync()
    assert answer(stack) == 404
    all_in(stack.up(), "awaitingCommit")
    assert answer(stack) == 200


def harmful_switch():
    stack, git = in_git(layout_of("shop", "blog"), watched=False)
    merge(stack, git, 2)
    healthy = stack.cluster.answer

    def broken(probe):
        listeners = [each["name"] for each in stack.cluster.objects[GATEWAY]["spec"]["listeners"]]
        found = healthy(probe)
        return (
            replace(found, status=503) if probe.hostname.startswith("shop") and "tls-shop" not in listeners else found
        )

    stack.cluster.answer = broken
    assert outcomes(stack.up()) == {"shop": "ProbeWorse", "blog": "awaitingCommit"}
    return stack, git, healthy


def test_a_switch_that_did_harm_is_undone_by_commit_and_not_offered_again():
    stack, git, healthy = harmful_switch()
    assert "revert the commit that changed Gateway gateway/shared" in stack.reports["apps"]["shop"]["message"]
    assert [each.kind.name for each in offered(stack)] == ["Gateway"]
    reports, _ = converge(stack, git)
    assert outcomes(reports) == {"shop": "ProbeWorse", "blog": "onListenerSet"}
    assert "delete ListenerSet shop/shop.lab.test to try again" in reports["shop"]["message"]
    stack.cluster.answer = healthy
    stack.cluster.delete(SET)
    all_in(converge(stack, git)[0], "onListenerSet")


def test_a_harm_that_has_passed_lets_the_move_finish():
    stack, git, healthy = harmful_switch()
    stack.cluster.answer = healthy
    reports, merges = converge(stack, git)
    assert (set(outcomes(reports).values()), merges) == ({"onListenerSet"}, 1)


def test_flux_is_paused_only_for_the_drain_and_a_killed_run_s_pause_is_lifted():
    stack, git = in_git(layout_of(shared=["shop"]), version=NEW)
    merge(stack, git, 2)
    while PAUSED_BY not in stack.cluster.objects[GATEWAY]["metadata"]["annotations"]:
        with pytest.raises(Killed):
            stack.up(die_after=1)
    paused = stack.cluster.objects[GATEWAY]["spec"]
    git.sync()
    assert stack.cluster.objects[GATEWAY]["spec"] == paused != git.files[GATEWAY]["spec"]
    all_in(stack.up(), "awaitingCommit")
    gateway = stack.cluster.objects[GATEWAY]
    assert gateway["spec"] == git.files[GATEWAY]["spec"]
    assert not {PAUSED_BY, FLUX_PAUSE} & gateway["metadata"]["annotations"].keys()


def test_the_copy_that_a_revert_would_name_stays_for_the_rollback_window():
    stack, git = in_git(layout_of(shared=["shop"]), "argo")
    converge(stack, git)
    (copy,) = (key for key in stack.cluster.objects if "-drain-" in key[2])
    stack.cluster.now += timedelta(days=8)
    stack.up()
    assert copy not in stack.cluster.objects


def test_the_copy_follows_a_renewal_for_as_long_as_the_listener_points_at_it():
    stack, git = in_git(layout_of(shared=["shop"]), "argo")
    merge(stack, git, 2)
    stack.up()
    (copy,) = (key for key in stack.cluster.objects if "-drain-" in key[2])
    own, objects = ("Secret", "gateway", "https-tls"), stack.cluster.objects
    before = objects[copy]["data"]["tls.crt"]
    stack.cluster.patch(("Certificate", "gateway", "https"), {"spec": {"dnsNames": [WILDCARD, "more.lab.test"]}})
    stack.cluster.settle()
    all_in(stack.up(), "awaitingCommit")
    assert objects[copy]["data"]["tls.crt"] == objects[own]["data"]["tls.crt"] != before
    assert converge(stack, git)[1] == 1


def test_a_listener_that_a_second_manager_shares_is_not_switched_by_admission():
    stack, _ = in_git(layout_of("shop"))
    fields = {"f:spec": {"f:listeners": {'k:{"name":"tls-shop"}': {}}}}
    managers = [
        *stack.cluster.objects[GATEWAY]["metadata"]["managedFields"],
        {"manager": "certshift", "fieldsV1": fields},
    ]
    stack.cluster.patch(GATEWAY, {"metadata": {"managedFields": managers}})
    (change,) = offered(stack)
    assert change.changes["spec"]["hostnames"] is None


def test_an_app_cannot_be_dropped_while_its_way_back_is_by_commit():
    stack, git = in_git(layout_of("shop"))
    converge(stack, git)
    with pytest.raises(CannotRemoveError, match="keep the entry with `attach: gateway`"):
        stack.destroy()
    assert stack.writes == []
    stack.attach("gateway")
    converge(stack, git)
    stack.destroy()


@pytest.mark.parametrize("tool", ["flux", "helm"])
def test_ignore_other_writers_writes_directly_and_names_both_changes_to_commit(tool):
    stack, _ = in_git(layout_of("shop"), tool)
    stack.gateway["ignoreOtherWriters"] = True
    reports = stack.up()
    all_in(reports, "onListenerSet")
    said = " ".join(reports["shop"]["warnings"])
    assert "remove the listener tls-shop and have allowedListeners select the namespace shop" in said
