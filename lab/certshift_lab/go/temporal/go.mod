module certshift.invalid/lab/temporal

go 1.26.0

require go.temporal.io/server v1.30.4
