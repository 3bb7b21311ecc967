# Included in the pip builds of check_install.sh, each of which has a throwaway copy of the sources.
#
# ccache hashes the paths of headers, and pip installs nanobind and NumPy under a new path each time.
# Copied to where a checkout has its own, equal releases are compiled only once.

execute_process(COMMAND ${Python_EXECUTABLE} -c [[
import pathlib, sys, nanobind
print(pathlib.Path(nanobind.__file__).parents[1], "%d.%d" % sys.version_info[:2], sep=";", end="")
]] OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
list(POP_FRONT answer packages version)

set(copy ${PROJECT_SOURCE_DIR}/.venv/lib/python${version}/site-packages)
if(EXISTS ${copy})
  message(FATAL_ERROR "${PROJECT_SOURCE_DIR} has an environment, so it is no throwaway copy.")
endif()
file(COPY ${packages}/nanobind DESTINATION ${copy})
file(COPY ${packages}/numpy/_core/include DESTINATION ${copy}/numpy/_core)
set(nanobind_DIR ${copy}/nanobind/cmake CACHE PATH "" FORCE)
set(Python_NumPy_INCLUDE_DIR ${copy}/numpy/_core/include CACHE PATH "" FORCE)
