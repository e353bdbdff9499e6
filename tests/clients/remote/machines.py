"""A workstation whose model is named only in its login files, and a laptop with nothing of its own."""

from tests.support.stage import Stage


def workstation_and_laptop(folder, model):
    workstation = Stage(folder / "desk", folder / "desk" / "shop", model)
    laptop = Stage(folder / "laptop", folder / "laptop" / "here", model)
    exports = "".join(f"export {name}='{value}'\n" for name, value in workstation.env.items())
    for name in (".profile", ".zprofile"):
        (workstation.user_home / name).write_text(f"echo Welcome back\n{exports}export WHOSE=desk\numask 027\n")
    laptop.env |= {"TEATRO_BASE_URL": "", "TEATRO_MODEL": "the-laptops", "WHOSE": "laptop", "ONLY_HERE": "yes"}
    return workstation, laptop


def pair(workstation, laptop, name="desk"):
    ticket = workstation.run("invite", "client", "--name", name).stdout
    laptop.run("remote", "add", name, "-", "-C", "shop", input=ticket)
    return ticket
