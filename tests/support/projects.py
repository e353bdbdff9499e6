"""Small typed projects, and the real checkers that judge them."""

import shutil
import subprocess

import pytest

from teatro_lib.sandbox_support import available_mechanism

PROGRAMS = ("tsc", "tsserver", "typescript-language-server", "pyright", "pyright-langserver")
needs_servers = pytest.mark.skipif(
    not all(map(shutil.which, PROGRAMS)) or not available_mechanism(),
    reason="needs a sandbox, and the programs of .ci/package.json on PATH",
)

TYPESCRIPT = {
    "tsconfig.json": '{"compilerOptions": {"strict": true, "noEmit": true, "lib": ["es2022"], "module": "preserve"}}',
    "src/item.ts": "export interface Item {\n  price: number;\n}\n",
    "src/cart.ts": """\
import type { Item } from "./item";

export const TAX = 2;

/** The sum, with tax. */
export function total(items: Item[]): number {
  return items.reduce((sum, item) => sum + item.price, TAX);
}

export class Cart<T extends Item = Item> {
  static made = 0;
  readonly label = "cart".trim();
  note?: string;
  private items: T[] = [];
  #secret = 1;
  constructor(public owner: string, protected limit: number) {}
  get size() {
    return this.items.length + this.#secret;
  }
  get title() {
    return this.owner;
  }
  set title(value: string) {
    this.owner = value;
  }
  add(item: T, count = 1) {
    this.items.push(item);
    return total(this.items) * count;
  }
  find(key: string): T;
  find(key: number): T[];
  find(key: string | number): T | T[] {
    return key ? this.items : this.items[0];
  }
}
""",
    "src/main file.ts": '\ufeffimport { total } from "./cart";\r\nexport const due = ["🎭🎭", total([])];\r\n',
}
PYTHON = {
    "shop/__init__.py": "",
    "shop/cart.py": "def total(prices: list[int]) -> int:\n    return sum(prices)\n",
    "main.py": '\ufefffrom shop.cart import total\r\n\r\ndue = ["🎭🎭", total([1]) + 1, "total"]\r\n',
}


def write(project, files):
    for name, content in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_bytes(content.encode())


def read(project, name):
    return (project / name).read_bytes().decode()


def assert_type_checks(project, checker):
    done = subprocess.run([checker], cwd=project, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
