package parallel

import "testing"

func TestOneTaskWithoutBfloat16KeepsAllFromIt(t *testing.T) {
	const with = `{"Devices": 1, "ISAs": ["avx512", "avx2"], "Bfloat16": true, "Bfloat16ISAs": ["avx512"]}`
	for other, want := range map[string]bool{
		with: true,
		`{"Devices": 1, "ISAs": ["avx512", "avx2"], "Bfloat16": true}`:                   false,
		`{"Devices": 1, "ISAs": ["avx2"], "Bfloat16": true, "Bfloat16ISAs": ["avx512"]}`: false,
	} {
		for _, messages := range [][][]byte{{[]byte(with), []byte(other)}, {[]byte(other), []byte(with)}} {
			if agreed, err := agree(messages); err != nil || agreed.hasBfloat16 != want {
				t.Errorf("%s gave %+v and the error %v", messages, agreed, err)
			}
		}
	}
}
