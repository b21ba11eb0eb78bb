// Command pulumi-resource-kubernetes serves Pulumi's Kubernetes provider.
// The module lacks the generated schema, so import and get() do not work in this build.
package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

func main() {
	empty := []byte("{}")
	provider.Serve("kubernetes", "4.25.0", empty, empty)
}
