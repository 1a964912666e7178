//go:build !linux

package pretrained

func exchange(_, _ string) bool { return false }

func isMountPoint(string) bool { return false }
