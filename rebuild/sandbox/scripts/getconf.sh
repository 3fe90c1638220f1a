#!/bin/sh
_jobs='' _system_path=''
case $1 in _NPROCESSORS_*) echo "$_jobs" ;; *) PATH=$_system_path exec getconf "$@" ;; esac
