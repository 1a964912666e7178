//go:build !unix

package main

import "os"

func notifyOfWarning(chan<- os.Signal) {}
