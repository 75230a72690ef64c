"""nbgrader's settings for the book's homework. The teaching page gives the commands."""

import re
from pathlib import Path

from nbgrader.plugins import FileNameCollectorPlugin

c = get_config()  # type: ignore[name-defined]  # noqa: F821

c.CourseDirectory.course_id = "ntk"

c.ClearSolutions.code_stub = {"python": ""}  # each exercise has its own
c.ClearSolutions.text_stub = "*Your answer here.*"
# Students may play with the chapter's cells. Marking restores them.
c.LockCells.lock_readonly_cells = False

# Seconds for one cell. The chapter's own cells run first, and must fit too.
c.Execute.timeout = 180
# Or a warning or a progress bar would cost a right answer its marks.
c.IgnorePattern.enabled = True
c.IgnorePattern.pattern = ".*"


class NamedAfterStudent(FileNameCollectorPlugin):
    """Collects returned/ASSIGNMENT/STUDENT.ipynb, or STUDENT/ASSIGNMENT.ipynb in that folder."""

    def collect(self, submitted_file: str) -> dict[str, str] | None:
        path, assignment = Path(submitted_file), self.parent.coursedir.assignment_id
        student = path.parent.name if path.stem == assignment else path.stem
        # nbgrader writes names unquoted into its table, where = or a comma would not stay text.
        student = re.sub(r"[^\w.-]+", "_", student).strip("_.-")
        beside_the_work = {".ipynb_checkpoints", "__MACOSX"} & set(path.parts)
        if path.suffix != ".ipynb" or beside_the_work:
            return None
        if student in ("", assignment):
            self.parent.fail(f"Whose is {path.name}? Name it after its student, as ada.ipynb.")
        return {"student_id": student, "file_id": assignment}


c.ZipCollectApp.collector_plugin = NamedAfterStudent
c.ZipCollectApp.collect_directory_structure = "{collect_step}/{assignment_id}"
c.ZipCollectApp.archive_directory = "returned"
# So that late work can be collected. Only copies are replaced: returned/ is never written.
c.ZipCollectApp.force = True
