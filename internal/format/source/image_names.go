package source

import (
	"path"
	"slices"
	"strings"
)

var imageExtensions = strings.Fields(`.jpg .jpeg .jpe .jfif .png .gif .bmp .webp .tif .tiff
	.heic .heif .avif .jxl .jp2 .j2k .pbm .pgm .ppm .pnm .tga .pcx .psd .exr .qoi .dcm .svg
	.dicom .dds .fits .nii .cr3 .orf .raf .rw2`)

// IsImageName reports whether a file's name promises an image, even of a format that is not read.
func IsImageName(name string) bool {
	return slices.Contains(imageExtensions, strings.ToLower(path.Ext(name)))
}
