"""Moves one app from a shared Gateway to a ListenerSet of its own. The defaults fit `certshift lab up`."""

import pulumi

import certshift

config = pulumi.Config()

issuer = certshift.Issuer(
    "ca", certshift.IssuerSpec(existing=certshift.ExistingIssuer(name=config.get("issuer", "lab-ca")))
)
gateway = certshift.Gateway(
    "shared", certshift.GatewaySpec(namespace=config.get("gatewayNamespace", "gateway"), name="shared")
)
app = certshift.App(
    "app",
    certshift.AppSpec(
        namespace=config.get("namespace", "wiki"),
        hostname=config.get("hostname", "wiki.lab.test"),
        certificate=certshift.CertificateSource(cert_manager=certshift.CertManager()),
    ),
    gateway=gateway,
    issuer=issuer,
)

pulumi.export("state", app.state)
pulumi.export("probed", app.probed)
pulumi.export("listenerSet", app.listener_set)
