"""All that faces Pulumi: the program, the components and the dynamic providers."""
