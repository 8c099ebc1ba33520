package api

import (
	"context"
	"net/http"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
)

type tokenRequest struct {
	Name string      `json:"name"`
	Role tokens.Role `json:"role" enum:"read,guard,probe,decide,admin"`
}

type tokenList struct {
	Tokens []store.Token `json:"tokens"`
}

type tokenPath struct {
	Name string `path:"name"`
}

func (a *api) registerTokens() {
	handle(a, route{
		id: "tokens", method: http.MethodGet, path: "/tokens", summary: "The named tokens", role: tokens.RoleAdmin,
	}, func(ctx context.Context, _ *struct{}) (tokenList, error) {
		tokens, err := a.service.Tokens(ctx)
		return tokenList{tokens}, err
	})
	handle(a, route{
		id: "add-token", method: http.MethodPost, path: "/tokens", summary: "Make a token, which is shown once",
		status: http.StatusCreated,
	}, func(ctx context.Context, in *struct{ Body tokenRequest }) (tokens.Issued, error) {
		return a.service.IssueToken(ctx, in.Body.Name, in.Body.Role)
	})
	handle(a, route{
		id: "remove-token", method: http.MethodDelete, path: "/tokens/{name}",
		summary: "Remove a token, and end its sessions",
	}, func(ctx context.Context, in *tokenPath) (store.Token, error) {
		return a.service.RemoveToken(ctx, in.Name)
	})
}
