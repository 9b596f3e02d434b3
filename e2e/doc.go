// Package e2e tests the built binary as users run it. It has no code of its own.
package e2e
