package expect

// Must is for calls that only set a test up.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
