"""What is known of particular programs' options. Other programs are read by the usual conventions.

Options are separated by spaces, and `|` joins the names of one option. The last character says:

    =   it takes a value
    ?   it takes a value only within the same word, as in `-i.bak`
    /   it takes a value, which is the folder that the program works in
    !   with it, a wrapper runs no command
"""

from functools import cache
from typing import NamedTuple

from budmem.guards.guard import Dialect


class Syntax(NamedTuple):
    options: str = ""
    # True if `options` lists every option that takes a value and can precede the first operand.
    is_complete: bool = True
    bundles: bool = True  # short options can be combined: `-ab` means `-a -b`
    # The first operand is a program or script to run, and all later arguments belong to that
    # program.
    hands_over: bool = False
    is_cmdlet: bool = False  # a PowerShell cmdlet: parameters may be abbreviated, and ignore case


UNKNOWN = Syntax(is_complete=False)
_CMDLET = Syntax(is_complete=False, bundles=False, is_cmdlet=True)
_ONE_DASH = Syntax(is_complete=False, bundles=False)
_WRITER = _CMDLET._replace(
    options=(
        "-path|-literalpath|-filepath= -value|-inputobject= -encoding= -width= -variable="
        " -erroraction="
    )
)
_POWERSHELL = _CMDLET._replace(
    options="-c|-command -f|-file -ep|-ex|-executionpolicy= -wd|-workingdirectory/ -windowstyle="
    " -inputformat= -outputformat= -version= -e|-ec|-enc|-encodedcommand!"
)

SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
WRAPPERS = {
    "builtin": "",
    "command": "-v! -V!",
    "doas": "-u= -C! -L!",
    "env": "-u|--unset= -C|--chdir/ -S|--split-string!",
    "exec": "-a=",
    "nice": "-n|--adjustment=",
    "nohup": "",
    "stdbuf": "-i|--input= -o|--output= -e|--error=",
    "sudo": "-u|--user= -g|--group= -p|--prompt= -D|--chdir/ -C= -R= -T= -r= -t= -i|--login"
    " -l|--list! -e|--edit! -v|--validate! -V! -K! -h!",
    "time": "-f|--format= -o|--output=",
    "timeout": "-k|--kill-after= -s|--signal=",
    "xargs": "-a|--arg-file= -d|--delimiter= -n|--max-args= -P|--max-procs= -s|--max-chars="
    " -E= -I= -J= -L= -R= -S= -e? -i? -l?",
}

_SYNTAXES = {
    **{name: Syntax(options, hands_over=True) for name, options in WRAPPERS.items()},
    **dict.fromkeys(SHELLS, Syntax("-o= -O= --rcfile= --init-file= -n!", hands_over=True)),
    "node": Syntax("-e|--eval= -p|--print= -r|--require= --import= --loader=", hands_over=True),
    "perl": Syntax("-e= -E= -I= -i? -m? -M? -F? -C? -d? -D? -x?", hands_over=True),
    "python": Syntax("-m= -c= -W= -X=", hands_over=True),
    "ssh": Syntax("-b= -c= -D= -E= -F= -i= -J= -l= -L= -o= -O= -p= -R= -S= -W=", hands_over=True),
    "git": Syntax("-C/ --git-dir/ --work-tree= -c= --config-env= --namespace= -p|--paginate"),
    "git add": Syntax("-f|--force -A|--all -u|--update"),
    "git branch": Syntax("-f|--force -d|--delete -m|--move -u|--set-upstream-to="),
    "git checkout": Syntax("-f|--force -b= -B= --orphan= -d|--detach -t|--track -p|--patch"),
    "git clean": Syntax("-f|--force -n|--dry-run -e|--exclude="),
    "git commit": Syntax(
        "-n|--no-verify -a|--all -i|--include -m|--message= -F|--file= -c|--reedit-message="
        " -C|--reuse-message= -t|--template= -u? -S? --author= --trailer= --date= --fixup="
        " --squash= --cleanup= --pathspec-from-file="
    ),
    # `+` is listed as a name of `--force`, because a refspec such as `+main` also forces the push.
    "git push": Syntax("-f|+|--force -d|--delete -n|--dry-run -u|--set-upstream -o|--push-option="),
    "git switch": Syntax(
        "-f|--force -c|--create= -C|--force-create= --orphan= -d|--detach -t|--track"
    ),
    "cargo": Syntax("-C/ -Z= --color= --config="),
    "curl": Syntax("-k|--insecure -X|--request= -d|--data= -H|--header= -o= -u= -A= -F= -T= -w="),
    "grep": Syntax("-r|--recursive -e|--regexp= -f|--file= -m= -A= -B= -C= -d= -D="),
    "kubectl": Syntax(
        "-n|--namespace= -A|--all-namespaces -s|--server= -o|--output= -l|--selector= -v="
        " --context= --cluster= --kubeconfig= --user= --as= --token= --request-timeout="
    ),
    "make": Syntax("-C|--directory/ -f|--file= -j? -l? -I= -o= -W=", is_complete=False),
    "mysql": Syntax(
        "-u|--user= -h|--host= -e|--execute= -p|--password? -D= -P= -S=", is_complete=False
    ),
    "npm": Syntax(
        "-C|--prefix/ -g|--global -f|--force -D|--save-dev -w|--workspace= --registry= --loglevel="
        " --cache= --userconfig="
    ),
    "pip": Syntax(
        "-U|--upgrade -r|--requirement= -e|--editable= -i|--index-url= --python= --log= --proxy="
        " --timeout= --retries= --cert= --cache-dir= --trusted-host="
    ),
    "pnpm": Syntax("-C|--dir/ -g|--global -D|--save-dev -F|--filter= --loglevel= --reporter="),
    "poetry": Syntax("-C|--directory/ -P|--project="),
    "psql": Syntax(
        "-c|--command= -d|--dbname= -f|--file= -h|--host= -p= -U= -v=", is_complete=False
    ),
    "pytest": Syntax("-k= -m= -n= -o= -p= -r= -c= -W= -x|--exitfirst", is_complete=False),
    "rm": Syntax("-r|-R|--recursive -f|--force"),
    "rsync": Syntax("-n|--dry-run -e|--rsh= -f|--filter= -T=", is_complete=False),
    "sed": Syntax("-i|--in-place? -e|--expression= -f|--file= -l="),
    "tar": Syntax("-f|--file= -C|--directory= -T= -X= -I=", is_complete=False),
    "uv": Syntax("--directory/ --project= --cache-dir= --config-file= --color="),
    "yarn": Syntax("--cwd/ --registry= --cache-folder="),
    "go": Syntax("-C/", bundles=False),
    **dict.fromkeys(("terraform", "tofu"), Syntax("-chdir/", bundles=False)),
    **dict.fromkeys(("find", "java", "gcc", "g++", "cc", "clang", "ffmpeg", "openssl"), _ONE_DASH),
    **dict.fromkeys(("pwsh", "powershell"), _POWERSHELL),
    **dict.fromkeys(("set-content", "add-content", "out-file", "tee-object"), _WRITER),
}

# PowerShell's own short names for cmdlets.
_ALIASES = {
    "add-content": ("ac",),
    "copy-item": ("cp", "copy", "cpi"),
    "get-childitem": ("ls", "dir", "gci"),
    "get-content": ("cat", "type", "gc"),
    "invoke-expression": ("iex",),
    "invoke-restmethod": ("irm",),
    "invoke-webrequest": ("iwr",),
    "move-item": ("mv", "move", "mi"),
    "pop-location": ("popd",),
    "push-location": ("pushd",),
    "remove-item": ("rm", "del", "erase", "rd", "ri", "rmdir"),
    "set-location": ("cd", "chdir", "sl"),
    "stop-process": ("kill", "spps"),
    "tee-object": ("tee",),
    "write-output": ("echo", "write"),
}
_CMDLETS = {alias: cmdlet for cmdlet, aliases in _ALIASES.items() for alias in aliases}
_WINDOWS_ENDINGS = (".exe", ".cmd", ".bat", ".ps1")


def program(word: str, dialect: Dialect = "posix") -> str:
    """Return the name of the program that a word runs, without its folder or a suffix like `.exe`.

    In PowerShell, an alias such as `rm` is resolved to its cmdlet.
    """
    name = without_ending(as_path(word, dialect).rpartition("/")[2])
    return _CMDLETS.get(name, name) if dialect == "powershell" else name


def as_path(word: str, dialect: Dialect) -> str:
    """Normalise a path for comparison: in Windows shells, to lower case and forward slashes."""
    return word if dialect == "posix" else word.replace("\\", "/").lower()


def without_dot_slash(word: str) -> str:
    """Remove a leading `./` if the rest is still clearly a path, as in `./src/a` or `./a.ts`.

    Other words keep the `./`, because it can change their meaning: `npm install ./lodash` installs
    a folder, but `npm install lodash` installs a package.
    """
    rest = word.removeprefix("./")
    return rest if "/" in rest or "." in rest.strip(".") else word


def without_ending(path: str) -> str:
    return path.rpartition(".")[0] if path.endswith(_WINDOWS_ENDINGS) else path


def program_names(name: str) -> tuple[str, ...]:
    """Return a program's name with its PowerShell equivalents: the cmdlet and all its aliases."""
    cmdlet = _CMDLETS.get(name, name)
    return (cmdlet, *_ALIASES.get(cmdlet, ()))


def syntax_of(name: str, dialect: Dialect) -> Syntax:
    """Return the option syntax of a program such as `rm`, or of a subcommand such as `git push`.

    A version suffix is ignored, so `python3.12` is looked up as `python`.
    """
    fallback = _CMDLET if dialect == "powershell" and "-" in name.partition(" ")[0] else UNKNOWN
    return _SYNTAXES.get(name.rstrip("0123456789.*"), fallback)


@cache
def listed_options(syntax: Syntax) -> dict[str, tuple[tuple[str, ...], str]]:
    """Map each option name in `syntax` to a pair: all the names of that option, and its suffix.

    The suffix says how the option is used. "" is a plain flag, and `=` takes a value. `?` takes a
    value only if it is attached, as in `-uall`. `/` takes a working folder. `!` means that a
    wrapper program runs no command, as in `command -v git`.
    """
    found = {}
    for option in syntax.options.split():
        spelling = option.rstrip("=?/!")
        names = tuple(spelling.split("|"))
        found.update(dict.fromkeys(names, (names, option[len(spelling) :])))
    return found


@cache
def option_names(name: str) -> set[str]:
    """Return `name` and its synonyms in any known program, such as `--force` for `-f`.

    `name` must be in lower case, and so are the results.
    """
    found = {name}
    for syntax in _SYNTAXES.values():
        if name in syntax.options.lower():
            for option in syntax.options.lower().split():
                names = option.rstrip("=?/!").split("|")
                if name in names:
                    found.update(names)
    return found
