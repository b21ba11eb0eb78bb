"""A Valkey that is made, switched to TLS or found, and then edited with its consent to data loss left set."""

from certshift.certs.material import covers, dns_names
from tests.support.fake_valkey import ISSUED, NAME, OLDER, OWN, RELOADING
from tests.support.messy_subjects.history import History
from tests.support.subjects import MARKS, valkey_on_its_own_secret

PUBLIC = "cache.example.com"
CONFIGS = [{}, {"save": '""'}, {"appendonly": "yes"}, {"maxmemory": "1gb"}, {"timeout": "5"}]


class ValkeyHistory(History):
    def __init__(self, seed):
        super().__init__(seed)
        pick = self.chance.choice
        self.start = pick(["found", "found", "switched", "switched" if self.tool else "made"])
        self.spec = {"replicas": pick([0, 1, 1, 1]), "image": pick([OLDER, RELOADING]), "config": pick(CONFIGS)}
        self.spec |= pick([{}, {"persistence": {"size": "1Gi"}}])
        options = {"generation": pick([1, 2, 3]), "secret": "cache-tls" if self.start == "found" else None}
        self.fake = valkey_on_its_own_secret(MARKS.get(self.tool), **options, **self.spec)
        self.fake.reachable = pick([True, True, False])
        self.entry = {"certificates": ISSUED, "dnsNames": [PUBLIC]}
        if self.start == "made":
            self.fake.without_a_cluster()
            self.entry["spec"] = {"shards": 1} | self.spec
        elif self.start == "switched":
            self.entry["allowDataLoss"] = True
        self.names, self.own = ([NAME] if self.start == "found" else None), self.fake.files("prod", "cache-tls")

    def play(self):
        self.watch()
        if self.start != "found":
            self.stumble(editing=False)
            self.finish()
            assert self.fake.nodes
            self.fake.fill()
            self.names = [NAME, PUBLIC]
        self.stumble(editing=True)
        self.fake.put_secret("cache-tls", self.own)
        self.fake._cert_manager()
        return self.finish()

    def begin(self):
        self.fake.want(**self.entry)

    def step(self):
        return self.fake.step()

    def idle(self, messy):
        named = self._named(self.fake.cluster["spec"]) if self.fake.cluster else set()
        # A pod whose Secret is missing would wait for it, and the operator for that pod.
        if all(self.fake.files("prod", name) for name in named) and (not messy or self.chance.random() < 0.6):
            self.fake.operate()
        for index in (0, 1):
            if not messy or self.chance.random() < 0.6:
                self.fake.reload(index)

    def judge(self):
        """`names` are those that clients verify. There are none until the cluster is set up."""
        if self.names is None:
            return
        nodes = self.fake.nodes.values()
        assert self.fake.has_data(), "data is lost"
        assert all(node.secret for node in nodes), "a node is in plaintext"
        assert all(covers(dns_names(node.chain[0]), name) for node in nodes for name in self.names), "a name is gone"
        assert len(nodes) == 1 or self.fake.linked(), "the nodes refuse each other"

    def needed_secrets(self):
        specs = (self.fake.cluster or {}).get("spec"), self.in_git
        return {node.secret for node in self.fake.nodes.values()}.union(*map(self._named, specs))

    def _named(self, value):
        if not isinstance(value, dict):
            return set()
        return {value["secretName"]} if "secretName" in value else set().union(*map(self._named, value.values()))

    def edit(self):
        pick = self.chance.choice
        edits = [
            {"issuer": pick(["first", "second"]), "bridgeRoots": pick([True, "always", False])},
            {"certificates": pick([ISSUED, OWN]), "tls": True},
            {"dnsNames": pick([[PUBLIC], [PUBLIC, "more.example.com"], []])},
            {"reload": pick([True, False, None])},
            {"certificates": None, "tls": False},
        ]
        if "spec" in self.entry:
            changes = [{"image": pick(["valkey/valkey:9.1.1", RELOADING])}, {"config": pick(CONFIGS)}]
            edits += [{"spec": self.entry["spec"] | each} for each in changes]
        edit = pick([*edits, edits[0]])
        self.entry |= edit
        self.note(f"edit {edit}")

    def mishap(self):
        secrets = sorted(name for kind, namespace, name in self.fake.objects if (kind, namespace) == ("Secret", "prod"))
        if secrets and self.chance.random() < 0.6:
            name = self.chance.choice(secrets)
            self.note(f"deletion of {name}")
            del self.fake.objects["Secret", "prod", name]
        else:
            self.note("renewal")
            self.fake.renew()
            self.fake.put_secret("cache-tls", self.own)
