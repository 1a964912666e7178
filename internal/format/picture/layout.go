package picture

import "math"

// Layout says how an image lies in a row of numbers.
type Layout struct {
	Height, Width, Channels int
	ChannelsFirst           bool // a plane for each channel, as in PyTorch
}

// LayoutOf returns the layout that a row's shape suggests, or false if it is no image.
// A vector is a grey image if its length is a square.
func LayoutOf(shape []int) (l Layout, ok bool) {
	switch len(shape) {
	case 1:
		if side := int(math.Sqrt(float64(shape[0]))); side*side == shape[0] {
			l = Layout{Height: side, Width: side, Channels: 1}
		}
	case 2:
		l = Layout{Height: shape[0], Width: shape[1], Channels: 1}
	case 3:
		l = Layout{Height: shape[0], Width: shape[1], Channels: shape[2]}
		if shape[0] < 4 && shape[2] >= 4 {
			l = Layout{Height: shape[1], Width: shape[2], Channels: shape[0], ChannelsFirst: true}
		}
	}
	return l, min(l.Height, l.Width, l.Channels) > 0
}

// Size returns the number of elements.
func (l Layout) Size() int { return l.Height * l.Width * l.Channels }

// Steps returns the distance in elements from one pixel to the next, and from one channel to the next.
func (l Layout) Steps() (pixel, channel int) {
	if l.ChannelsFirst {
		return 1, l.Height * l.Width
	}
	return l.Channels, 1
}
