"""Seeded histories of a private CA: runs that are killed, edits, deleted objects, and files that arrive late.

The judge shares no code with certshift. It checks signatures itself, after every write.
"""

import re
from collections import Counter
from functools import lru_cache
from itertools import pairwise, product
from random import Random

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from certshift.engine.run import reports_of
from certshift.kube.writes import Create, Delete
from certshift.planning import Done
from tests.support.fake_pki import FILES, SOURCES, FakePki
from tests.support.fake_valkey import ISSUED, OLDER, RELOADING, FakeValkey

HOME = "cert-manager"
KEYS = [{}, {"size": 384}, {"algorithm": "Ed25519"}]
EDITS = [
    {"server": {"dnsNames": ["db.example.com"]}},
    {"server": {"name": "db.prod.svc"}},
    {"server": {"privateKey": {"size": 384}}},
    {"server": {"secretName": "other-server"}},
    {"client": {"secretName": "other-client"}},
    {"client": {"duration": "30d"}},
]


@lru_cache(maxsize=1024)
def parsed(pem):
    return tuple(x509.load_pem_x509_certificates(pem)) if pem else ()


@lru_cache(maxsize=4096)
def signs(signer, certificate):
    try:
        certificate.verify_directly_issued_by(signer)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def verifies(roots, chain):
    return all(signs(signer, each) for each, signer in pairwise(chain)) and any(signs(r, chain[-1]) for r in roots)


class Messy:
    """A subclass says who is connected (`pairs`), what the stacks have (`stacks`), and how files arrive (`tick`)."""

    ca_name = "internal"

    def start(self, random):
        self.random, self.seen, self.log = random, Counter(), []
        self.ca, self.vouch, self.states, self.backup, self.elsewhere = {}, {}, {}, {}, False
        self.judging, self.edits = True, {}
        self.put("v1", "Namespace", "", "security")

    def play(self):
        for _ in range(self.random.randrange(3, 8)):
            self.edit()
            self.run(self.random.choice(list(self.stacks())), self.random.randrange(1, 45), messy=True)
        self.elsewhere = False
        self.finish()
        return self.seen

    def note(self, kind, detail=""):
        self.seen[kind] += 1
        self.log.append(f"{kind} {detail}")

    def require(self, holds, what):
        assert holds, "\n".join([*self.log, what])

    # The judge.

    def all_connect(self):
        return all(verifies(roots, chain) for roots, chain in self.pairs())

    def _write(self, write):
        obj = write.obj
        name, in_ca = obj["metadata"]["name"], obj["metadata"].get("namespace") == HOME
        self.log.append(f"  {type(write).__name__} {obj['kind']} {name}")
        self.require(obj["metadata"].get("namespace") != "security", "a second CA is made")
        in_use = {chain[-1].issuer.rfc4514_string() for _, chain in self.pairs()} if self.judging else ()
        if in_ca and isinstance(write, Delete) and obj["kind"] == "Secret" and self.judging:
            (own, *_), chains = parsed(self.files(HOME, name)["tls.crt"]), [chain for _, chain in self.pairs()]
            self.require(not any(signs(own, each) for chain in chains for each in chain), f"{name} is still needed")
        if in_ca and isinstance(write, Create) and obj["kind"] == "Certificate" and not self.files(HOME, name):
            self.require(f"CN={name}" not in in_use, "a second root")
        self._apply(write)
        self.check()
        return True

    def check(self):
        self.require(not self.judging or self.all_connect(), "a client can no longer connect")

    # The user.

    def edit(self):
        random, ca = self.random, self.ca
        self.elsewhere = bool(self.backup) and random.random() < 0.05
        match random.randrange(8):
            case 0 | 1 | 2:
                ca["generation"] = ca.get("generation", 1) + 1
            case 3:
                ca["generation"] = max(ca.get("generation", 1) - 1, 1)
            case 4:
                ca["intermediate"] = {"generation": random.randrange(1, 4)}
            case 5:
                ca["root"] = {"privateKey": random.choice(KEYS), "duration": f"{random.randrange(7300, 7303)}d"}
            case 6:
                self.edit_entry()
        ca["stopAfter"] = random.choice([None, None, None, "widen", "move", "narrow"])

    def edit_entry(self):
        pass

    def run(self, stack, rounds, messy=False):
        """The last decisions, or None if the run is killed first. Then Pulumi's state stays as it was."""
        config = self.stacks()[stack] | ({"clusterResourceNamespace": "security"} if self.elsewhere else {})
        self.note("run", f"{stack} {self.ca} {self.vouch} {self.edits} {self.elsewhere}")
        self.begin(config, stack=stack, reports=self.states.get(stack, {}))
        for _ in range(rounds):
            if messy and self.random.random() < 0.04:
                self.accident()
            decisions = self.step()
            self.check()
            self.tick(messy)
            self.check()
            if not any(decision.pending for decision in decisions):
                self.states[stack] = reports_of(decisions)
                self.note(decisions[0].step.reason, [decision.step.message for decision in decisions])
                if isinstance(decisions[0].step, Done) and decisions[0].details.get("clusterIssuer"):
                    self.backup = {
                        p: o for p, o in self.objects.items() if p[:2] in product(("Secret", "ConfigMap"), [HOME])
                    }
                return decisions
        self.note("killed", decisions[0].step.message)
        return None

    def finish(self):
        """Do as the holds advise, until every entry is done."""
        self.ca["stopAfter"] = None
        may_restore = self.random.random() < 0.5
        for _ in range(12):
            runs = [self.run(stack, 150) for stack in self.stacks()]
            decisions = [decision for run in runs for decision in run or ()]
            if all(runs) and all(decision.step.reason in ("Ready", "Serving") for decision in decisions):
                self.require(self.all_connect(), "clients cannot connect at the end")
                return
            fix = " ".join(getattr(decision.step, "fix", "") for decision in decisions)
            if may_restore and "backup" in fix and self.backup:
                self.note("restored")
                self.objects |= self.backup
                may_restore = False
                self.outside_change()
            else:
                self.follow(fix)
        self.require(False, "the advice leads nowhere")

    def follow(self, fix):
        if found := re.search(r"set (?:privateCA\.)?generation: (\d+)(?: and intermediate.generation: (\d+))?", fix):
            self.ca["generation"] = int(found[1])
            self.ca["intermediate"] = {"generation": int(found[2] or 1)}
        elif found := re.search(r"startAnew: (\w+)", fix):
            self.note("started anew")
            self.ca["startAnew"], self.judging = found[1], False

    # Everybody else.

    def deletable(self):
        return [place for place in self.objects if place[1] == HOME and place[2].startswith(self.ca_name)]

    def accident(self):
        random, own = self.random, Messy.deletable(self)
        issuer = ("ClusterIssuer", "", self.ca_name)
        name, lost = random.choice(
            [
                ("one object lost", random.sample(places := [*self.deletable(), issuer], min(1, len(places)))),
                ("one object lost", random.sample(places, min(1, len(places)))),
                ("a bundle lost", [place for place in places if place[0] == "ConfigMap" and random.random() < 0.7]),
                ("keys lost", [place for place in own if place[0] == "Secret" and random.random() < 0.6]),
                ("namespace lost", [*own, issuer] if random.random() < 0.3 else own),
            ]
        )
        self.note(name, lost)
        self.objects = {place: obj for place, obj in self.objects.items() if place not in lost}
        self.outside_change()

    def outside_change(self):
        for _ in range(3):
            self._cert_manager()
        if self.judging and not self.all_connect():
            # cert-manager has replaced a deleted leaf with keys that it had made again. certshift had no part in it.
            self.note("harmed from outside")
            self.judging = False


class MessyCluster(Messy, FakePki):
    def __init__(self, random, shared):
        FakePki.__init__(self)
        self.start(random)
        self.shared = shared

    def stacks(self):
        owner = {"issuers": {"internal": {"privateCA": self.ca}}}
        clusters = {"clusters": {"orders": self.entry | self.edits | {"allowDisruption": self.consent()}}}
        if not self.shared:
            return {"platform": owner | clusters}
        return {"platform": owner, "shop": {"issuers": {"internal": {"existing": {"name": "internal"}}}} | clusters}

    def consent(self):
        return False if self.judging else "always"

    def edit_entry(self):
        if all(self.loaded.get(file) for file in FILES):
            self.edits = self.random.choice(EDITS)
            self.note("entry edited")

    def follow(self, fix):
        if "server.dnsNames" in fix or "server.reloadTime" in fix:
            self.edits = {"server": {"dnsNames": ["db.example.com", "db.prod.svc"]}}
        super().follow(fix)

    def deletable(self):
        own = (place for place in self.objects if place[1] == "prod" and place[0] in ("Secret", "ConfigMap"))
        return [*super().deletable(), *own]

    def pairs(self):
        """Each side may still have what it loaded, or load what is stored at any moment."""
        if not all(self.loaded.get(file) for file in FILES):
            return
        bundle = self.objects.get(("ConfigMap", "prod", "orders-ca-bundle"), {}).get("data", {}).get("ca.crt", "")
        for one, other in (("client", "server"), ("server", "client")):
            roots = {self.loaded[one, "roots"], parsed(bundle.encode())}
            chains = {self.loaded[other, "leaf"], parsed(self.files("prod", SOURCES[other]).get("tls.crt"))}
            yield from product(filter(None, roots), filter(None, chains))

    def tick(self, messy):
        started = all(self.loaded.get(file) for file in FILES)
        for file in self.random.sample(FILES, self.random.randrange(3)) if messy and started else FILES:
            self.load(*file)


class MessyValkey(Messy, FakeValkey):
    """It begins on the CA. Its client trusts what its owner gave it when vouching for it."""

    ca_name = "ca"

    def __init__(self, random):
        FakeValkey.__init__(self, image=random.choice([RELOADING, OLDER]))
        self.client = ()
        self.start(random)
        self.judging = False
        self.finish()
        self.fill()
        self.judging, self.client = True, self.nodes[0].roots

    def stacks(self):
        cache = {"namespace": "prod", "certificates": ISSUED, "bridgeRoots": "always"}
        return {
            "platform": {"issuers": {"ca": {"privateCA": self.ca, "vouchFor": self.vouch}}, "valkey": {"cache": cache}}
        }

    def edit(self):
        report = self.states["platform"]["issuers"]["ca"]
        if report["reason"] == "ClientsUnseen" and self.random.random() < 0.7:
            self.follow(report["message"])
        else:
            super().edit()

    def follow(self, fix):
        if found := re.search(r"valkey.cache: (root-[\w-]+)", fix):
            self.client += parsed(self.states["platform"]["issuers"]["ca"]["trustBundle"].encode())
            self.vouch = {"valkey.cache": found[1]}
        super().follow(fix)

    def pairs(self):
        nodes = self.nodes.values()
        return product([node.roots for node in nodes], [node.chain for node in nodes])

    def all_connect(self):
        served = all(verifies(self.client, node.chain) for node in self.nodes.values())
        return super().all_connect() and (not self.judging or (served and self.has_data()))

    def tick(self, messy):
        for action in (self.operate, lambda: self.reload(0), lambda: self.reload(1)):
            if not messy or self.random.random() < 0.5:
                action()


def play(seed):
    """Raises AssertionError with the history. Returns how often each thing happened."""
    random = Random(seed)
    return (MessyValkey(random) if seed % 5 == 4 else MessyCluster(random, shared=seed % 5 == 3)).play()
