package table

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/pdev/pdev/internal/message"
)

// jsonOpening is an object's first name, perhaps in an array, after comments or a code fence.
var jsonOpening = regexp.MustCompile("\\A(?:\\s*(?://|#|```)[^\\r\\n]*[\\r\\n])*(\\s*(?:\\[\\s*)?\\{\\s*[\"}])")

// jsonStart returns where a text's rows begin, if they are JSON objects.
func jsonStart(text string) (at int, ok bool) {
	found := jsonOpening.FindStringSubmatchIndex(text[:min(len(text), 16<<10)])
	if found == nil {
		return 0, false
	}
	return found[2], true
}

// jsonReader reads flat objects, one a line or in one array. encoding/json would lose the
// order of their names, and takes neither the NaN that Python writes nor CR as a line's end.
type jsonReader struct {
	*window
	at, line int
	fields   []jsonField // of the object that was read last
	grid     *Grid
	columns  map[string]int
	// after links the columns in order, from after[-1] on. A name that the first rows
	// lack takes its place behind the name before it, as in the table's CSV.
	after map[int]int
}

type jsonField struct {
	name, cell       string
	isString, nested bool
}

func parseJSON(file *window, start int, grid *Grid) (*Table, error) {
	r := &jsonReader{
		window: file, at: start, line: 1 + lineBreaks(file.text[:start]), grid: grid,
		columns: map[string]int{}, after: map[int]int{},
	}
	inArray := r.accept('[')
	for {
		at, line := r.at, r.line
		r.skipSpaces()
		ended, first := r.at == len(r.text) || strings.HasPrefix(r.text[r.at:], "```"), r.line
		closed := inArray && r.accept(']')
		var err error
		if !ended && !closed {
			if err = r.object(); err != nil {
				err = fmt.Errorf("line %d: %w", r.line, err)
			}
			r.accept(',')
		}
		if r.more != nil && (err != nil || r.at == len(r.text)) {
			if err := r.retry(at, line, err); err != nil {
				return nil, err
			}
			r.at, r.line = 0, line
			continue
		}
		if err == nil && !ended && !closed {
			err = r.addRow(first)
		}
		if err != nil {
			return nil, err
		} else if ended {
			break
		}
		inArray = inArray && !closed
	}
	if inArray {
		return nil, errors.New("the JSON array is never closed; copy or download the file again")
	}
	order := make([]int, len(r.columns))
	for i, column := 0, -1; i < len(order); i++ {
		column = r.after[column]
		order[i] = column
	}
	r.grid.reorder(order)
	return r.grid.Table()
}

func (r *jsonReader) skipSpaces() {
	start := r.at
	for r.at < len(r.text) {
		if c := r.text[r.at]; c <= ' ' {
			r.at++
		} else if strings.HasPrefix(r.text[r.at:], bom) { // of files that were joined
			r.at += len(bom)
		} else {
			break
		}
	}
	if r.at > start+1 || r.at > start && r.text[start] != ' ' {
		r.line += lineBreaks(r.text[start:r.at])
	}
}

// accept passes over a mark, if it is next.
func (r *jsonReader) accept(mark byte) bool {
	if r.skipSpaces(); r.at < len(r.text) && r.text[r.at] == mark {
		r.at++
		return true
	}
	return false
}

func (r *jsonReader) expected(what string) error {
	if r.at == len(r.text) {
		return errors.New("the file ends inside a JSON object; copy or download it again")
	}
	rest := r.text[r.at:min(r.at+20, len(r.text))]
	return fmt.Errorf("it is not valid JSON Lines: %s stands in place of %s",
		message.Quote(strings.TrimSpace(rest)), what)
}

// object reads a row's fields. It changes nothing else, so it can be tried again with more text.
func (r *jsonReader) object() error {
	if !r.accept('{') {
		return r.expected(`a row, such as {"name": 1}`)
	}
	for r.fields = r.fields[:0]; !r.accept('}'); {
		name, err := r.string()
		if err != nil {
			return err
		} else if !r.accept(':') {
			return r.expected("a colon")
		}
		r.skipSpaces()
		field := jsonField{name: name, isString: strings.HasPrefix(r.text[r.at:], `"`)}
		if field.cell, err = r.value(&field); err != nil {
			return err
		}
		r.fields = append(r.fields, field)
		if !r.accept(',') && !strings.HasPrefix(r.text[r.at:], "}") {
			return r.expected("a comma or a closing brace")
		}
	}
	return nil
}

func (r *jsonReader) addRow(line int) (err error) {
	previous := -1
	for _, field := range r.fields {
		column, known := r.columns[field.name]
		if !known {
			name := strings.Clone(field.name)
			if column, err = r.grid.AddColumn(name); err != nil {
				return fmt.Errorf("line %d: %w", line, err)
			}
			r.columns[name], r.after[column], r.after[previous] = column, r.after[previous], column
		}
		if field.nested {
			r.grid.Refuse(column, line, errNested)
		}
		if !r.grid.Set(column, field.cell, field.isString) {
			return fmt.Errorf("line %d: the row has %s twice; remove one", line, message.Quote(field.name))
		}
		previous = column
	}
	r.grid.EndRow(line)
	return nil
}

func (r *jsonReader) string() (text string, err error) {
	if !r.accept('"') {
		return "", r.expected("a name in double quotes")
	}
	start, escaped := r.at, false
	for ; r.at < len(r.text) && r.text[r.at] != '"' && r.text[r.at] != '\n' && r.text[r.at] != '\r'; r.at++ {
		if r.text[r.at] == '\\' && r.at+1 < len(r.text) {
			r.at, escaped = r.at+1, true
		}
	}
	if r.at == len(r.text) || r.text[r.at] != '"' {
		return "", r.expected("a closing quote")
	}
	r.at++
	if !escaped {
		return r.text[start : r.at-1], nil
	}
	var unescaped string
	if err := json.Unmarshal([]byte(r.text[start-1:r.at]), &unescaped); err != nil {
		return "", fmt.Errorf("it is not valid JSON Lines: %s", message.Printable(err.Error()))
	}
	return unescaped, nil
}

func (r *jsonReader) value(field *jsonField) (cell string, err error) {
	rest := r.text[r.at:]
	if strings.HasPrefix(rest, `"`) {
		return r.string()
	}
	if strings.HasPrefix(rest, "{") || strings.HasPrefix(rest, "[") {
		var nested json.RawMessage
		if json.NewDecoder(strings.NewReader(rest)).Decode(&nested) != nil {
			return "", fmt.Errorf("column %s: %w", message.Quote(field.name), errNested)
		}
		field.nested = true
		r.at, r.line = r.at+len(nested), r.line+lineBreaks(string(nested))
		return "", nil
	}
	end := 0
	for end < len(rest) && rest[end] > ' ' && rest[end] != ',' && rest[end] != '}' {
		end++
	}
	cell = rest[:end]
	switch cell {
	case "null", "NaN":
		cell = ""
	case "true", "false", "Infinity", "-Infinity":
	default:
		if _, _, decimals := plainNumber(cell); decimals < 0 && !json.Valid([]byte(cell)) {
			return "", r.expected("a value")
		}
	}
	r.at += end
	return cell, nil
}

var errNested = errors.New("the value is a nested JSON object or array; " +
	"give each part a column of its own, or list the column in the ignore option")
