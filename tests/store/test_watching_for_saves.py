import threading
from contextlib import closing

from budmem.operations.watch import saves
from budmem.store import Store, snapshot


def test_reading_and_unrelated_files_wake_nothing(project):
    project.write("memory/notes.md", "- One\n")
    store, saved = Store(project.root), threading.Event()

    def save():
        saved.set()
        project.write("memory/notes.md", "- Two\n")

    with closing(saves(store)) as bursts:
        next(bursts)
        snapshot.on_disk(store)
        store.work_dir()
        project.write("main.py", "")
        threading.Timer(0.6, save).start()
        next(bursts)
        assert saved.is_set()
