package main

import (
	"errors"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/internal/message"
)

// newLogger returns a logger of plain lines for people, or of JSON lines.
func newLogger(to *terminal.Stream, level zapcore.Level, asJSON bool) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		MessageKey: "msg", LevelKey: "level", ConsoleSeparator: " ", EncodeDuration: zapcore.StringDurationEncoder,
		EncodeLevel: func(l zapcore.Level, enc zapcore.PrimitiveArrayEncoder) {
			if l != zapcore.InfoLevel {
				enc.AppendString(l.String() + ":")
			}
		},
	})
	if asJSON {
		encoder = zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig())
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(logLines{to, asJSON}), level))
}

// logLines passes on log entries, with a user's control characters escaped.
type logLines struct {
	to     *terminal.Stream
	asJSON bool
}

func (l logLines) Write(entry []byte) (int, error) {
	line := entry[:len(entry)-1] // without its newline
	l.to.ClearLine()
	if l.asJSON {
		l.to.Printf("%s\n", terminal.EscapeJSON(line))
	} else {
		l.to.Printf("%s\n", message.Printable(string(line)))
	}
	return len(entry), nil
}

type levelFlag struct{ *zapcore.Level }

func (levelFlag) Type() string { return "level" }

func (f levelFlag) String() string {
	if f.Level == nil {
		return ""
	}
	return f.Level.String()
}

func (f levelFlag) Set(text string) error {
	if err := f.Level.Set(text); err != nil || *f.Level > zapcore.ErrorLevel {
		return errors.New("choose debug, info, warn or error")
	}
	return nil
}
