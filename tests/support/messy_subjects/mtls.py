"""Temporal and Multigres: a switch to mTLS, and then edits with its consent left set."""

from certshift.certs.material import dns_names, read_certificates
from certshift.planning import Done
from certshift_lab.stand_ins.pods import POD, mounted_secrets
from tests.support.messy_subjects.history import History
from tests.support.subjects import MARKS, plaintext_multigres, plaintext_temporal

PUBLIC = "a.example.com"


class MtlsHistory(History):
    def __init__(self, seed):
        super().__init__(seed)
        self.roots, self.lost_ca, self._judged = None, False, None

    def play(self):
        self.watch()
        self.stumble(editing=False)
        assert isinstance(self.finish(), Done)
        self.roots = self.fake.roots_in_use()
        self.stumble(editing=True)
        self.fake.idle()
        return self.finish()

    def begin(self):
        self.fake.begin()

    def step(self):
        self.fake.step(writes=self.chance.choice([1, 9]))
        return list(self.fake.decisions.values())

    def idle(self, messy):
        for program in (self.fake.operator, self.fake.cert_manager):
            if not messy or self.chance.random() < 0.7:
                program.reconcile()

    def judge(self):
        """Once the switch is over: the root stays, every pod has mTLS, and clients can verify the public name."""
        running = self.fake.running()
        if self.roots is None or running == self._judged:
            return
        self._judged = running
        assert all(running.values()), "a pod is in plaintext"
        assert self.fake.roots_in_use() == self.roots, "a pod has another root"
        for name, files in (each for mounts in running.values() for each in mounts.items()):
            leaf = read_certificates(files["tls.crt"])[0]
            assert self.fake.lets_in(files, files), f"{name} does not lead to the root"
            assert name != self.public_secret or PUBLIC in dns_names(leaf), "a name is gone"

    def needed_secrets(self):
        return {name for pod in self.fake.kube.list(*POD, "prod") for name in mounted_secrets(pod)}

    def mishap(self):
        """After the loss of a CA, any more would have cert-manager split the cluster by itself."""
        names = sorted(each["metadata"]["name"] for each in self.fake.kube.list(None, "Secret", "prod"))
        if names and not self.lost_ca:
            name = self.chance.choice(names)
            self.lost_ca = self.roots is not None and "root-ca" in name
            if self.roots is None and "root-ca" in name and "mTLS" in (self.in_git or self.fake.cluster["spec"]):
                return
            self.note(f"deletion of {name}")
            self.fake.kube.delete(None, "Secret", "prod", name)

    def change(self, *edits):
        edit = self.chance.choice(edits)
        self.fake.entry |= edit
        self.note(f"edit {edit}")


class TemporalHistory(MtlsHistory):
    public_secret = "flow-frontend-certificate"

    def __init__(self, seed):
        super().__init__(seed)
        self.fake = plaintext_temporal(MARKS.get(self.tool), extraDnsNames=[PUBLIC])

    def edit(self):
        pick, entry = self.chance.choice, self.fake.entry
        self.change(
            {"generation": pick([1, 2])},
            {"intermediateGeneration": entry.get("intermediateGeneration", 1) + 1},
            {"extraDnsNames": pick([[PUBLIC, "b.example.com"], ["b.example.com"], [PUBLIC]])},
            {"frontend": pick([True, False]), "extraDnsNames": None},
            {"certificatesDuration": {"rootCACertificate": pick(["87600h", "90000h"])}},
            {"refreshInterval": pick(["30m", "1h"])},
        ) if entry["frontend"] else self.change({"frontend": True}, {"internode": False})
        entry["internode"] |= entry["frontend"]


class MultigresHistory(MtlsHistory):
    public_secret = "generated-certs"

    def __init__(self, seed):
        super().__init__(seed)
        options = {"issuer_name": self.chance.random() < 0.5, "certCommonName": PUBLIC}
        self.fake = plaintext_multigres(MARKS.get(self.tool), **options)

    def edit(self):
        if self.chance.random() < 0.4:
            edit = self.chance.choice([{"generation": 2}, {"intermediate": {"generation": 2}}])
            self.fake.ca |= edit
            self.note(f"edit {edit}")
        else:
            on = ({"internalTLS": True, "certCommonName": name} for name in (PUBLIC, f"db.{PUBLIC}", "b.example.com"))
            self.change(*on, {"internalTLS": False, "certCommonName": None})
