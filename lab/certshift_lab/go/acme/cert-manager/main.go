// Command cert-manager runs cert-manager's own controllers, those for ACME included, and its webhook.
// It takes the place of ../../controllers/cert-manager in a lab that has an ACME server.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"time"

	"github.com/cert-manager/cert-manager/internal/webhook"
	"github.com/cert-manager/cert-manager/pkg/controller"
	_ "github.com/cert-manager/cert-manager/pkg/controller/acmechallenges"
	_ "github.com/cert-manager/cert-manager/pkg/controller/acmeorders"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificate-shim/gateways"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/acme"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/approver"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/ca"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/selfsigned"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/issuing"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/keymanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/readiness"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/requestmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/revisionmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/trigger"
	_ "github.com/cert-manager/cert-manager/pkg/controller/clusterissuers"
	_ "github.com/cert-manager/cert-manager/pkg/controller/issuers"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/acme"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/ca"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/selfsigned"
	"github.com/cert-manager/cert-manager/pkg/logs"
	webhookoptions "github.com/cert-manager/cert-manager/pkg/webhook/options"
)

const workers = 10

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	var options controller.ContextOptions
	admission := must(webhookoptions.NewWebhookConfiguration())
	flags := flag.NewFlagSet("cert-manager", flag.ExitOnError) // A dependency has taken -kubeconfig in the global set.
	flags.StringVar(&options.Kubeconfig, "kubeconfig", "", "path of the kubeconfig")
	flags.StringVar(&options.ClusterResourceNamespace, "cluster-resource-namespace", "cert-manager", "where ClusterIssuers keep Secrets")
	flags.BoolVar(&options.EnableOwnerRef, "enable-certificate-owner-ref", false, "delete a Secret with its Certificate")
	flags.StringVar(&admission.TLSConfig.Filesystem.CertFile, "tls-cert-file", "", "the webhook's certificate")
	flags.StringVar(&admission.TLSConfig.Filesystem.KeyFile, "tls-private-key-file", "", "the webhook's key")
	port := flags.Int("secure-port", 0, "the webhook's port")
	http01 := flags.String("http01-nameserver", "", "the DNS server that HTTP-01 self-checks ask, as HOST:PORT")
	dns01 := flags.String("dns01-nameserver", "", "the same for DNS-01")
	_ = flags.Parse(os.Args[1:])

	options.KubernetesAPIQPS, options.KubernetesAPIBurst = 1000, 2000
	options.EnableGatewayAPI = true
	options.HTTP01SolverNameservers, options.DNS01Nameservers = []string{*http01}, []string{*dns01}
	options.HTTP01SolverImage = "acmesolver"
	options.DNS01CheckRetryPeriod = time.Second
	// The rest are the defaults of the upstream command.
	options.MaxConcurrentChallenges = 60
	options.DefaultIssuerKind, options.DefaultIssuerGroup = "Issuer", "cert-manager.io"
	options.DefaultAutoCertificateAnnotations = []string{"kubernetes.io/tls-acme"}
	options.CopiedAnnotationPrefixes = []string{"*", "-kubectl.kubernetes.io/", "-fluxcd.io/", "-argocd.argoproj.io/"}
	options.CertificateRequestMinimumBackoffDuration = time.Hour
	options.CertificateRequestMaximumBackoffDuration = 32 * time.Hour

	ctx := context.Background()
	stopped := make(chan error)

	admission.KubeConfig, admission.SecurePort = options.Kubeconfig, int32(*port)
	admission.HealthzPort, admission.MetricsListenAddress = 0, "0"
	server := must(webhook.NewCertManagerWebhookServer(logs.Log, *admission))
	go func() { stopped <- server.Run(ctx) }()

	factory := must(controller.NewContextFactory(ctx, options))
	shared := must(factory.Build())
	for _, construct := range controller.Known() {
		running := must(construct(factory))
		go func() { stopped <- running.Run(workers, ctx) }()
	}
	shared.SharedInformerFactory.Start(ctx.Done())
	shared.KubeSharedInformerFactory.Start(ctx.Done())
	shared.HTTP01ResourceMetadataInformersFactory.Start(ctx.Done())
	shared.GWShared.Start(ctx.Done())
	log.Fatal("a controller stopped: ", <-stopped)
}
