// Package enginetest helps to test workflows, and implementations of the engine's interfaces.
package enginetest
