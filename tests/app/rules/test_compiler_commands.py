import pytest

from canitrace.app.rules.compiler_commands import NotCacheableError, Surroundings, read_command

VARIABLES = {"PATH": "/usr/bin"}
KERNEL = "#include <torch/csrc/inductor/cpp_prefix.h>\nint kernel() { return 1; }\n"


def read(*flags, source=KERNEL, variables=VARIABLES, scratch="/tmp", compiler="/usr/bin/g++", files=None):
    path = f"{scratch}/cache/inductor/ab/kernel.cpp"
    arguments = [compiler, path, "-D", "NDEBUG", "-O3", "-I/env/include", *flags, "-o", f"{path}.so", "-L/env/lib"]
    around = Surroundings("/usr/bin/g++", scratch, ["/usr", "/env"], VARIABLES)
    return read_command(arguments, variables, {path: source, **(files or {})}, around)


def test_a_command_is_the_same_from_any_scratch_folder_and_can_be_run_in_another():
    def including(scratch):
        header = f"{scratch}/cache/prefix.h"
        return read(source=f'#include "{header}"\n', scratch=scratch, files={header: "#include <cmath>\n"})

    command = including("/one")
    assert command == including("/two")
    assert command.files_in("/new") == {
        "cache/inductor/ab/kernel.cpp": b'#include "/new/cache/prefix.h"\n',
        "cache/prefix.h": b"#include <cmath>\n",
    }
    assert " ".join(command.arguments_in("/new", "out")) == (
        "/usr/bin/g++ /new/cache/inductor/ab/kernel.cpp -DNDEBUG -O3 -I/env/include -o out -L/env/lib"
    )
    assert (command.header_folders, command.library_folders) == (("/env/include",), ("/env/lib",))


def test_a_flag_or_a_source_makes_another_command():
    commands = [read(), read("-ffast-math"), read("-march=native"), read("-DX=1"), read(source=KERNEL + " ")]
    assert len(set(commands)) == len(commands)


@pytest.mark.parametrize(
    "flags",
    [
        "-I/tmp/model",
        "-I/env/../tmp/model",
        "-I/environment",
        "-I .",
        "-L/tmp/home",
        "-isystem /tmp/model",
        "-include /tmp/model/own.h",
        "-include -O2",
        "/tmp/cache/not_sent.cpp",
        "/tmp/cache/other.o",
        "@/tmp/cache/flags",
        "-B/tmp/model",
        "-fplugin=own",
        "-fprofile-use",
        "-Wl,--script=/tmp/model/own.ld",
        "-Wp,-include,own.h",
        "-specs=own",
        "-MD",
        "-o /tmp/second",
    ],
)
def test_an_argument_that_may_read_or_write_another_file_is_left_to_the_cell(flags):
    with pytest.raises(NotCacheableError):
        read(*flags.split())


@pytest.mark.parametrize(
    "line",
    [
        '#include "/tmp/model/own.h"',
        '#include "own.h"',
        "#include </tmp/model/own.h>",
        "#include <sys/../../../tmp/model/own.h>",
        "#  include OWN",
        "#include_next <own.h>",
        '#inc\\\nlude "own.h"',
        '#/**/include "own.h"',
        '#if __has_include("/tmp/model/own.h")',
        r'asm(".incbin \"weights\"");',
        "auto built = __TIME__;",
    ],
)
def test_a_source_that_may_read_more_is_left_to_the_cell(line):
    with pytest.raises(NotCacheableError):
        read(source=f"{KERNEL}{line}\n", files={"/tmp/model/own.h": ""})


@pytest.mark.parametrize("name", ["CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_PRELOAD", "PATH", "UNHEARD_OF"])
def test_a_variable_that_a_compiler_may_read_is_left_to_the_cell(name):
    with pytest.raises(NotCacheableError, match=name):
        read(variables=VARIABLES | {name: "/tmp/model"})


def test_torchs_own_variables_change_nothing_and_another_compiler_is_left_to_the_cell():
    assert read(variables=VARIABLES | {"TORCH_LOGS": "recompiles"}) == read()
    with pytest.raises(NotCacheableError, match="another compiler"):
        read(compiler="/tmp/model/g++")
