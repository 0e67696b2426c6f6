# `make install`: the libraries, the headers, a pkg-config file and a CMake package.
# Run from the root. The phony target `library` builds target/release.

PREFIX ?= /usr/local

zw_version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
zw_abi := $(shell sed -n 's/^.define ZW_ABI_VERSION //p' include/zarrweave.h)
zw_build := $(or $(CARGO_TARGET_DIR),target)/release
zw_prefix = $(if $(filter /%,$(firstword $(PREFIX))),$(PREFIX),$(error PREFIX must be an absolute path))
zw_root = $(DESTDIR)$(zw_prefix)

ifeq ($(shell uname -s),Darwin)
zw_link_name := libzarrweave.dylib
zw_soname := libzarrweave.$(zw_abi).dylib
zw_system_libs := -liconv -lm -framework Security -framework CoreFoundation
else
zw_link_name := libzarrweave.so
zw_soname := libzarrweave.so.$(zw_abi)
zw_system_libs := -lpthread -ldl -lrt -lm
endif

# Fills in the template bindings/c/$(1).in, and installs it in lib/$(2).
zw_configure = sed -e 's|@PREFIX@|$(zw_prefix)|' -e 's|@VERSION@|$(zw_version)|' -e 's|@SONAME@|$(zw_soname)|' \
	-e 's|@SYSTEM_LIBS@|$(zw_system_libs)|' bindings/c/$(1).in > "$(zw_root)/lib/$(2)/$(1)" \
	&& chmod 644 "$(zw_root)/lib/$(2)/$(1)"

.PHONY: install
install: library
	install -d "$(zw_root)/include" "$(zw_root)/lib/pkgconfig" "$(zw_root)/lib/cmake/zarrweave"
	install -m 644 include/zarrweave.h include/zarrweave.hpp "$(zw_root)/include"
	install -m 644 "$(zw_build)/libzarrweave.a" "$(zw_root)/lib"
	install -m 755 "$(zw_build)/$(zw_link_name)" "$(zw_root)/lib/$(zw_soname)"
	ln -sf $(zw_soname) "$(zw_root)/lib/$(zw_link_name)"
	$(call zw_configure,zarrweave.pc,pkgconfig)
	$(call zw_configure,zarrweave-static.pc,pkgconfig)
	$(call zw_configure,zarrweave-config.cmake,cmake/zarrweave)
	$(call zw_configure,zarrweave-config-version.cmake,cmake/zarrweave)
