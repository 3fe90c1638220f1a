-- Stand-in for Penlight. Requiring the whole package makes its modules global.
utils = require 'pl.utils'
path = require 'pl.path'
