package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
)

// A Message is one turn of a conversation. Its JSON is the usual object with "role" and "content".
type Message struct {
	// Role is such as "system", "user" or "assistant".
	Role    string
	Content string
	// Rest, if it is not nil, is a JSON object with the other fields, such as "tool_calls", or a "content" that is not
	// a string. A message with a Rest and an empty Content has only the content that Rest gives it.
	Rest json.RawMessage
}

// MarshalJSON writes the message as the template sees it.
func (m Message) MarshalJSON() ([]byte, error) {
	if err := checkUTF8("a message", m.Role+m.Content+string(m.Rest)); err != nil {
		return nil, err
	}
	object := appendField(nil, "role", quote(m.Role))
	if m.Content != "" || m.Rest == nil {
		object = appendField(object, "content", quote(m.Content))
	}
	if m.Rest != nil {
		err := eachField(m.Rest, func(key string, value json.RawMessage) error {
			if key != "role" && (key != "content" || m.Content == "") {
				object = appendField(object, key, value)
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("the Rest of a message is not a JSON object: %.40q", m.Rest)
		}
	}
	return append(object, '}'), nil
}

// UnmarshalJSON reads an object with a role, and keeps all of its fields.
func (m *Message) UnmarshalJSON(data []byte) error {
	*m = Message{}
	var rest []byte
	says := false
	err := eachField(data, func(key string, value json.RawMessage) error {
		says = says || (key == "content" || key == "tool_calls") && string(value) != "null"
		switch {
		case key == "role":
			return json.Unmarshal(value, &m.Role)
		case key == "content" && value[0] == '"' && len(value) > len(`""`):
			return json.Unmarshal(value, &m.Content)
		}
		rest = appendField(rest, key, value)
		return nil
	})
	switch {
	case err != nil || m.Role == "":
		return errors.New(`a message is not an object with a "role"`)
	case !says:
		// Many templates would write nothing for it, or "None".
		return errors.New(`a message has neither "content" nor "tool_calls"`)
	case rest != nil && string(rest) != `{"content":""`:
		m.Rest = append(rest, '}')
	}
	return nil
}

// appendField adds to a JSON object that is not closed yet, or begins one.
func appendField(object []byte, key string, value []byte) []byte {
	separator := ','
	if object == nil {
		separator = '{'
	}
	return fmt.Appendf(object, "%c%s:%s", separator, quote(key), value)
}

func quote(text string) []byte {
	// A string can always be written.
	data, _ := json.Marshal(text)
	return data
}
