# A script that defines build_identity() in OUTPUT, from COMPILATION and the files listed in SOURCES.
file(STRINGS ${SOURCES} files ENCODING UTF-8)
set(hashes "${COMPILATION}")
foreach(file IN LISTS files)
  file(SHA256 ${file} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 identity "${hashes}")
file(WRITE ${OUTPUT} "#include \"cache/build_identity.h\"

std::string_view pellucid::build_identity() { return \"${identity}\"; }
")
