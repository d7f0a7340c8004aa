# find_package(Wharf) defines Wharf::wharf. With COMPONENTS control it defines Wharf::control too.

get_filename_component(_wharf_libdir "${CMAKE_CURRENT_LIST_DIR}/../.." REALPATH)
get_filename_component(_wharf_prefix "${_wharf_libdir}/.." ABSOLUTE)

function(_wharf_import target library)
  if(NOT TARGET ${target})
    add_library(${target} SHARED IMPORTED)
    set_target_properties(${target} PROPERTIES
      IMPORTED_LOCATION "${_wharf_libdir}/${library}"
      IMPORTED_SONAME "${library}"
      INTERFACE_INCLUDE_DIRECTORIES "${_wharf_prefix}/include"
      INTERFACE_LINK_LIBRARIES "${ARGN}")
  endif()
endfunction()

_wharf_import(Wharf::wharf libwharf.so.0)

foreach(_wharf_component IN LISTS Wharf_FIND_COMPONENTS)
  if(_wharf_component STREQUAL "control")
    include(CMakeFindDependencyMacro)
    find_dependency(Protobuf)
    find_dependency(absl)
    _wharf_import(Wharf::control libwharf_control.so.0 protobuf::libprotobuf absl::statusor)
    set(Wharf_control_FOUND TRUE)
  elseif(Wharf_FIND_REQUIRED_${_wharf_component})
    set(Wharf_FOUND FALSE)
    set(Wharf_NOT_FOUND_MESSAGE "Wharf has no component ${_wharf_component}, only control")
  endif()
endforeach()
