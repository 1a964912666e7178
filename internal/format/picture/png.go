package picture

import "encoding/binary"

// inspectPNG goes through the chunks. Each is a length, a type, the data and a checksum.
func inspectPNG(f *File) {
	const greyWithAlpha = 4
	for rest := f.content[8:]; len(rest) >= 12; {
		size := binary.BigEndian.Uint32(rest)
		if int64(size) > int64(len(rest)-12) {
			return
		}
		switch kind, data := string(rest[4:8]), rest[8:8+size]; {
		case kind == "IHDR" && size == 13 && len(rest) == len(f.content)-8:
			mode, interlaced := data[9], data[12] != 0
			f.Grey = f.Grey || mode == greyWithAlpha
			if interlaced {
				f.bytesPerPixel *= 2 // each pass is decoded apart
			}
		case kind == "eXIf":
			f.orientation = readOrientation(data)
		}
		rest = rest[12+size:]
	}
}
