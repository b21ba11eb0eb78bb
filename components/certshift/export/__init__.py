"""`certshift export`: what a stack made, as plain manifests."""
