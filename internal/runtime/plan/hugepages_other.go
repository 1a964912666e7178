//go:build !linux

package plan

func adviseHugePages([]byte) {}
