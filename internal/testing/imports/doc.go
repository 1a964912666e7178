// Package imports has the test that says which package may import which.
package imports
