import subprocess


def git(folder, *words, succeeds=True):
    """With `succeeds=None`, it may fail."""
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "core.editor=true"
    done = subprocess.run(["git", "-C", folder, *identity, *words], capture_output=True, text=True)
    assert succeeds in (None, done.returncode == 0), done.stdout + done.stderr
    return done.stdout
