-- A side script: nothing is built for it, and it does not decide the exit status.
require 'qt'
require 'camera'
