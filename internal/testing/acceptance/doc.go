// Package acceptance holds only tests, of what no one package can promise: that eager
// and traced code, any number of devices and tasks, and the tape and finite differences
// all agree, and that a step which goes wrong hangs nothing and changes nothing.
//
// The random programs are seeded. Each test runs 30 of them, or 100 when CI=true. To try others, and more of them:
//
//	go test ./internal/testing/acceptance -run RandomPrograms -rapid.seed=0 -rapid.checks=5000
package acceptance
