package pretrained

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pdev/pdev/internal/message"
)

const (
	maxLabels = 1 << 20
	// paddingKey is a setting of the head in a decoder, which scores the last token that is not padding.
	paddingKey = "pad_token_id"
)

// problemTypes has transformers' name for each task with labels.
func problemTypes() map[Task]string {
	return map[Task]string{
		Classification: "single_label_classification", MultiLabel: "multi_label_classification",
		Regression: "regression",
	}
}

// unnamed returns the names that transformers gives to outputs that have none.
func unnamed(count int) []string {
	labels := make([]string, count)
	for i := range labels {
		labels[i] = "LABEL_" + strconv.Itoa(i)
	}
	return labels
}

// readLabels returns the task and the labels of a head that has them.
func readLabels(c *Config) (Task, []string) {
	labels, names := unnamed(c.whole("num_labels", 2, 1, maxLabels)), c.Object("id2label")
	if len(names.values) > 0 {
		labels = make([]string, len(names.values))
	}
	for i := range len(names.values) {
		key := strconv.Itoa(i)
		switch {
		case !names.Has(key):
			c.Fail("id2label has %d labels, and none for the output %d; correct it", len(labels), i)
		case names.values[key][0] == '"':
			labels[i] = names.Text(key, "")
		default: // classes that are numbers are written as such
			labels[i] = names.shown(key)
		}
	}
	for task, name := range problemTypes() {
		if c.Text("problem_type", "") == name && (task != Classification || len(labels) > 1) {
			return task, labels
		}
	}
	c.Require("problem_type", `"single_label_classification"`)
	if len(labels) == 1 {
		return Regression, labels
	}
	return Classification, labels
}

// labelSettings is the inverse of readLabels.
func (m *Model) labelSettings() map[string]any {
	names, ids := map[int]string{}, map[string]int{}
	for i, label := range m.Labels {
		names[i], ids[label] = label, i
	}
	return map[string]any{"id2label": names, "label2id": ids, "problem_type": problemTypes()[m.Task]}
}

// taskOfClass returns the task of a class of transformers. It is 0 for one with no head, or with one that pdev lacks.
func taskOfClass(class string) Task {
	switch {
	case strings.HasSuffix(class, "ForSequenceClassification"), strings.HasSuffix(class, "ForImageClassification"):
		return Classification
	case strings.HasSuffix(class, "ForCausalLM"), strings.HasSuffix(class, "LMHeadModel"):
		return LanguageModelling
	}
	return 0
}

// class returns the class of transformers that has the model's head.
func (m *Model) class() string {
	switch class := m.architecture.Class; {
	case m.Task == Embedding:
		return class + "Model"
	case m.Task == LanguageModelling && class == "GPT2":
		return "GPT2LMHeadModel"
	case m.Task == LanguageModelling:
		return class + "ForCausalLM"
	case m.architecture.Images:
		return class + "ForImageClassification"
	default:
		return class + "ForSequenceClassification"
	}
}

// ownTask returns the task of the head in the model's files, or 0, and its labels.
func (m *Model) ownTask() (Task, []string) {
	c := m.config
	classes := c.Texts("architectures")
	switch {
	case len(classes) > 0 && taskOfClass(classes[0]) == Classification,
		len(classes) == 0 && c.Has("id2label") && !m.Causal:
		return readLabels(c)
	case m.Causal && (len(classes) == 0 || taskOfClass(classes[0]) == LanguageModelling):
		return LanguageModelling, nil
	}
	return 0, nil
}

// chooseHead decides the task and the labels, and whether the head is kept.
func (m *Model) chooseHead(o Options, adapter *adapterSettings, modules folder) {
	own, labels := m.ownTask()
	task := cmp.Or(own, Embedding)
	if own == LanguageModelling && hasPooling(modules) {
		task = Embedding
	}
	if adapter != nil {
		task, labels = adapter.head(task, labels)
	}
	m.Task = cmp.Or(o.Task, task)
	if o.Task == 0 && len(o.Labels) > 0 && !task.HasLabels() {
		m.Task = Classification
	}
	if m.Task == LanguageModelling && !m.Causal {
		modules.fail(fmt.Errorf("a %s is not a decoder, so it cannot predict the next token; "+
			"choose one such as a llama", m.Type))
	}
	if m.Task.HasLabels() {
		m.Labels = knownLabels(labels, o.Labels, m.Task)
		m.NewHead = m.Task != task || m.Labels == nil
		if m.NewHead {
			m.Labels = slices.Clone(o.Labels)
		}
		modules.fail(checkLabels(m.Task, m.Labels, o.Labels))
	}
	m.ownHead = m.Task == own && !m.NewHead
}

// knownLabels returns a head's labels if they include all of the wanted ones, whose spelling they then get, and
// otherwise nil. A head whose outputs have no names knows their numbers.
func knownLabels(labels, wanted []string, task Task) []string {
	switch {
	case len(wanted) == 0:
		return labels
	case task == Regression && len(wanted) != len(labels):
		return nil
	case task == Regression && slices.Equal(labels, unnamed(len(labels))):
		return slices.Clone(wanted)
	}
	spellings := []func(i int) string{
		func(i int) string { return labels[i] },
		func(i int) string { return strings.ToLower(labels[i]) },
		func(i int) string { return strings.ToUpper(labels[i]) },
		func(i int) string { return strings.TrimPrefix(labels[i], "LABEL_") },
	}
	for _, spell := range spellings {
		spelled, counts := make([]string, len(labels)), map[string]int{}
		for i := range labels {
			spelled[i] = spell(i)
			counts[spelled[i]]++
		}
		if !slices.ContainsFunc(wanted, func(label string) bool { return counts[label] != 1 }) {
			return spelled
		}
	}
	return nil
}

func checkLabels(task Task, labels, given []string) error {
	sorted := slices.Sorted(slices.Values(given))
	for i := 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-1] {
			return fmt.Errorf("the label %s is given twice", message.Quote(sorted[i]))
		}
	}
	switch {
	case len(labels) == 0:
		return fmt.Errorf("the model has no head for %v; tune it on labelled data first, which gives it one", task)
	case len(labels) == 1 && task == Classification:
		return fmt.Errorf("a classifier needs two classes or more, and %s is the only one", message.Quote(labels[0]))
	}
	return nil
}
