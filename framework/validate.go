package framework

import "fmt"

// checkContent refuses a file that is known only by its sum, unless the Framework has come from a Controller, whose Store has the content.
func checkContent(f *Framework) error {
	if f.Metadata.UID != "" {
		return nil
	}
	for i, role := range f.Spec.TaskRoles {
		for j, file := range role.Task.Files {
			if file.Content == nil {
				return &FieldError{
					Field:   fmt.Sprintf("spec.taskRoles[%d].task.files[%d]", i, j),
					Message: file.Path + " has no content, only its SHA256; set Content, or use ReadFiles",
				}
			}
		}
	}
	return nil
}
